"""L1 + D-SSIM and its gradient in two passes over the rows, for the CPU, where torch is ten times slower.

Planes are padded with RADIUS rows of zeros above and below, and with zeros to a whole number of vectors
on the right, so no loop tests for an edge.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float32, Float64
from torch import Tensor

from had_app import simd
from had_app.simd import LANES, Vector, load, store
from had_app.threads import inlined, kernel, run_parallel
from had_app.training.ssim import C1, C2, RADIUS, WINDOW

_TAPS = 2 * RADIUS + 1
_STRIP = 32
"""Rows that a thread takes at a time."""


class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        image: Float[Tensor, "3 h w"],
        target: Float[Tensor, "3 h w"],
        ssim_share: float,
        margin: int,
    ) -> Float[Tensor, ""]:
        """Windows centred within `margin` pixels of the edge do not count."""
        _, height, width = image.shape
        # The image, the target, and SSIM's derivatives by the window's mean, mean square and mean product.
        planes = np.empty((5, 3, height + 2 * RADIUS, -(-width // LANES) * LANES), np.float32)
        planes[:, :, :RADIUS] = planes[:, :, -RADIUS:] = planes[:2, :, :, width:] = 0
        planes[0, :, RADIUS:-RADIUS, :width] = image.detach().numpy()
        planes[1, :, RADIUS:-RADIUS, :width] = target.numpy()
        sums, gradient = np.empty((2, 3, height)), np.empty((3, height, width), np.float32)
        l1_weight = (1 - ssim_share) / image.numel()
        ssim_weight = ssim_share / (3 * (height - 2 * margin) * (width - 2 * margin))
        strips = 3 * -(-height // _STRIP)
        run_parallel(_compare, strips, planes, width, margin, sums)
        run_parallel(_spread, strips, planes, l1_weight, ssim_weight, gradient)
        ctx.gradient = torch.from_numpy(gradient)
        loss = l1_weight * sums[0].sum() + ssim_share - ssim_weight * sums[1].sum()
        return torch.tensor(loss, dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, upstream: Float[Tensor, ""]) -> tuple[Float[Tensor, "3 h w"], None, None, None]:
        return ctx.gradient * upstream, None, None, None


@inlined
def _blur(values: Float32[np.ndarray, "..."], start: int, stride: int) -> Vector:
    blurred = load(values, start + RADIUS * stride) * WINDOW[RADIUS]
    for tap in range(RADIUS):
        pair = load(values, start + tap * stride) + load(values, start + (_TAPS - 1 - tap) * stride)
        blurred += pair * WINDOW[tap]
    return blurred


@kernel
def _compare(
    worker: int,
    workers: int,
    planes: Float32[np.ndarray, "5 3 rows columns"],
    width: int,
    margin: int,
    sums: Float64[np.ndarray, "2 3 h"],
) -> None:
    """Sum each row's absolute error and SSIM, and fill the three derivative planes."""
    _, _, rows, columns = planes.shape
    height, plane, line = rows - 2 * RADIUS, 3 * rows * columns, columns + 2 * RADIUS
    lines = np.zeros((4, line), np.float32)
    for strip in range(worker, 3 * -(-height // _STRIP), workers):
        channel, top = strip % 3, strip // 3 * _STRIP
        for y in range(top, min(top + _STRIP, height)):
            start = (channel * rows + y) * columns
            for x in range(0, columns, LANES):
                mean_a = mean_b = squares = product = simd.full(0)
                for tap in range(_TAPS):
                    at = start + tap * columns + x
                    a, b = load(planes, at), load(planes, plane + at)
                    weighted_a, weighted_b = a * WINDOW[tap], b * WINDOW[tap]
                    mean_a += weighted_a
                    mean_b += weighted_b
                    squares += weighted_a * a + weighted_b * b
                    product += weighted_a * b
                store(lines, RADIUS + x, mean_a)
                store(lines, line + RADIUS + x, mean_b)
                store(lines, 2 * line + RADIUS + x, squares)
                store(lines, 3 * line + RADIUS + x, product)
            errors = similarities = simd.full(0)
            reach = simd.full(width / 2 - margin if margin <= y < height - margin else 0)
            for x in range(0, columns, LANES):
                mean_a, mean_b = _blur(lines, x, 1), _blur(lines, line + x, 1)
                squares, product = _blur(lines, 2 * line + x, 1), _blur(lines, 3 * line + x, 1)
                mean_product, mean_squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
                bright_top, bright_bottom = 2 * mean_product + C1, mean_squares + C1
                detail_top, detail_bottom = 2 * (product - mean_product) + C2, squares - mean_squares + C2
                counts = reach > simd.absolute(simd.ramp(x + (1 - width) / 2))
                scale = simd.where(counts, 1 / (bright_bottom * detail_bottom), 0)
                similarity = bright_top * detail_top * scale
                by_mean = mean_b * (detail_top - bright_top)
                by_mean -= similarity * mean_a * (detail_bottom - bright_bottom)
                at = start + RADIUS * columns + x
                store(planes, 2 * plane + at, 2 * by_mean * scale)
                store(planes, 3 * plane + at, -2 * similarity * bright_bottom * scale)
                store(planes, 4 * plane + at, 2 * bright_top * scale)
                errors += simd.absolute(load(planes, at) - load(planes, plane + at))
                similarities += similarity
            sums[0, channel, y], sums[1, channel, y] = simd.total(errors), simd.total(similarities)


@kernel
def _spread(
    worker: int,
    workers: int,
    planes: Float32[np.ndarray, "5 3 rows columns"],
    l1_weight: float,
    ssim_weight: float,
    gradient: Float32[np.ndarray, "3 h w"],
) -> None:
    """Carry each window's derivatives back to the pixels in it."""
    _, _, rows, columns = planes.shape
    _, height, width = gradient.shape
    plane, line = 3 * rows * columns, columns + 2 * RADIUS
    lines, finished = np.zeros((3, line), np.float32), np.empty(columns, np.float32)
    for strip in range(worker, 3 * -(-height // _STRIP), workers):
        channel, top = strip % 3, strip // 3 * _STRIP
        for y in range(top, min(top + _STRIP, height)):
            start = (channel * rows + y) * columns
            for part in range(3):
                for x in range(0, columns, LANES):
                    store(
                        lines,
                        part * line + RADIUS + x,
                        _blur(planes, (2 + part) * plane + start + x, columns),
                    )
            for x in range(0, columns, LANES):
                at = start + RADIUS * columns + x
                a, b = load(planes, at), load(planes, plane + at)
                by_ssim = (
                    _blur(lines, x, 1) + a * _blur(lines, line + x, 1) + b * _blur(lines, 2 * line + x, 1)
                )
                by_l1 = simd.where(a > b, l1_weight, simd.where(b > a, -l1_weight, 0))
                store(finished, x, by_l1 - by_ssim * ssim_weight)
            out = gradient[channel, y]
            for x in range(width):
                out[x] = finished[x]
