"""L1 + D-SSIM and its gradient in one kernel, for the CPU, where torch is ten times slower.

A strip of one channel is worked on in five planes that stay in cache: the image, the target, and SSIM's
derivatives by a window's mean, mean square and mean product. They reach 2 * RADIUS rows past the strip and
hold zeros outside the picture, so no loop tests for an edge.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float32, Float64, Real
from torch import Tensor

from had_app import simd
from had_app.simd import LANES, Vector, load, store
from had_app.threads import inlined, kernel, run_parallel, single
from had_app.training.ssim import C1, C2, RADIUS, WINDOW

_TAPS = 2 * RADIUS + 1
_STRIP = 60
_ROWS = _STRIP + 4 * RADIUS
_KEEP_ALL = np.empty((0, 0), np.float32)

Planes = Float32[np.ndarray, "5 rows columns"]
Lines = Float32[np.ndarray, "4 columns+10"]
"""One row after the vertical blur, with RADIUS zeros on each side."""


class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        image: Float[Tensor, "3 h w"],
        target: Real[Tensor, "3 h w"],
        keep: Float[Tensor, "h w"] | None,
        ssim_share: float,
        margin: int,
    ) -> Float[Tensor, ""]:
        """Windows centred within `margin` pixels of the edge do not count."""
        _, height, width = image.shape
        l1_weight = (1 - ssim_share) / image.numel()
        ssim_weight = ssim_share / (3 * (height - 2 * margin) * (width - 2 * margin))
        sums, ctx.gradient = np.empty((2, 3, height)), torch.empty(image.shape)
        run_parallel(
            _loss,
            3 * -(-height // _STRIP),
            image.detach().contiguous().numpy(),
            target.contiguous().numpy(),
            1.0 if target.is_floating_point() else 255.0,
            _KEEP_ALL if keep is None else keep.contiguous().numpy(),
            margin,
            (l1_weight, ssim_weight),
            sums,
            ctx.gradient.numpy(),
        )
        loss = l1_weight * sums[0].sum() + ssim_share - ssim_weight * sums[1].sum()
        return torch.tensor(loss, dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, upstream: Float[Tensor, ""]) -> tuple[Tensor | None, ...]:
        return ctx.gradient if upstream.item() == 1 else ctx.gradient * upstream, None, None, None, None


@inlined
def _blur(values: Float32[np.ndarray, "..."], start: int, stride: int) -> Vector:
    blurred = load(values, start + RADIUS * stride) * WINDOW[RADIUS]
    for tap in range(RADIUS):
        pair = load(values, start + tap * stride) + load(values, start + (_TAPS - 1 - tap) * stride)
        blurred += pair * WINDOW[tap]
    return blurred


@inlined
def _compare(planes: Planes, lines: Lines, row: int, width: int, reach: float) -> float:
    """Fill a row of the derivative planes and return its SSIM, within `reach` of the middle column."""
    columns, line = planes.shape[2], lines.shape[1]
    plane = _ROWS * columns
    for x in range(0, columns, LANES):
        mean_a = mean_b = squares = product = simd.full(0)
        for tap in range(_TAPS):
            at = (row - RADIUS + tap) * columns + x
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
    similarities = simd.full(0)
    for x in range(0, columns, LANES):
        mean_a, mean_b = _blur(lines, x, 1), _blur(lines, line + x, 1)
        squares, product = _blur(lines, 2 * line + x, 1), _blur(lines, 3 * line + x, 1)
        mean_product, mean_squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
        bright_top, bright_bottom = 2 * mean_product + C1, mean_squares + C1
        detail_top, detail_bottom = 2 * (product - mean_product) + C2, squares - mean_squares + C2
        counts = simd.full(reach) > simd.absolute(simd.ramp(x + (1 - width) / 2))
        scale = simd.where(counts, 1 / (bright_bottom * detail_bottom), 0)
        similarity = bright_top * detail_top * scale
        by_mean = mean_b * (detail_top - bright_top) - similarity * mean_a * (detail_bottom - bright_bottom)
        at = row * columns + x
        store(planes, 2 * plane + at, 2 * by_mean * scale)
        store(planes, 3 * plane + at, -2 * similarity * bright_bottom * scale)
        store(planes, 4 * plane + at, 2 * bright_top * scale)
        similarities += similarity
    return simd.total(similarities)


@inlined
def _spread(
    planes: Planes, lines: Lines, row: int, weights: tuple[float, float], out: Float32[np.ndarray, " columns"]
) -> float:
    """Gather a row's gradient from the windows that cover it, and return its absolute error."""
    columns, line = planes.shape[2], lines.shape[1]
    plane, (l1_weight, ssim_weight) = _ROWS * columns, weights
    for part in range(3):
        start = (2 + part) * plane + (row - RADIUS) * columns
        for x in range(0, columns, LANES):
            store(lines, part * line + RADIUS + x, _blur(planes, start + x, columns))
    errors = simd.full(0)
    for x in range(0, columns, LANES):
        a, b = load(planes, row * columns + x), load(planes, plane + row * columns + x)
        by_ssim = _blur(lines, x, 1) + a * _blur(lines, line + x, 1) + b * _blur(lines, 2 * line + x, 1)
        by_l1 = simd.where(a > b, l1_weight, simd.where(b > a, -l1_weight, 0))
        store(out, x, by_l1 - by_ssim * ssim_weight)
        errors += simd.absolute(a - b)
    return simd.total(errors)


@kernel
def _loss(
    worker: int,
    workers: int,
    image: Float32[np.ndarray, "3 h w"],
    target: Real[np.ndarray, "3 h w"],
    white: float,
    keep: Float32[np.ndarray, "h w"],
    margin: int,
    weights: tuple[float, float],
    sums: Float64[np.ndarray, "2 3 h"],
    gradient: Float32[np.ndarray, "3 h w"],
) -> None:
    """Fill `gradient`, and `sums` with each row's absolute error and SSIM. An empty `keep` keeps all."""
    _, height, width = image.shape
    columns = -(-width // LANES) * LANES
    planes, lines = np.zeros((5, _ROWS, columns), np.float32), np.zeros((4, columns + 2 * RADIUS), np.float32)
    finished, ones = np.empty(columns, np.float32), np.ones(width, np.float32)
    for strip in range(worker, 3 * -(-height // _STRIP), workers):
        channel, top = strip % 3, strip // 3 * _STRIP
        bottom, origin = min(top + _STRIP, height), top - 2 * RADIUS
        for y in range(origin, bottom + 2 * RADIUS):
            a, b = planes[0, y - origin], planes[1, y - origin]
            if 0 <= y < height:
                drawn, wanted, kept = image[channel, y], target[channel, y], keep[y] if keep.size else ones
                for x in range(width):
                    a[x] = drawn[x] * kept[x]
                for x in range(width):
                    b[x] = single(wanted[x]) / single(white) * kept[x]
            else:
                a.fill(0)
                b.fill(0)
        for y in range(top - RADIUS, bottom + RADIUS):
            reach = width / 2 - margin if margin <= y < height - margin else 0.0
            similarity = _compare(planes, lines, y - origin, width, reach)
            if top <= y < bottom:
                sums[1, channel, y] = similarity
        for y in range(top, bottom):
            sums[0, channel, y] = _spread(planes, lines, y - origin, weights, finished)
            out, kept = gradient[channel, y], keep[y] if keep.size else ones
            for x in range(width):
                out[x] = finished[x] * kept[x]
