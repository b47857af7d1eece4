"""From splats to footprints on the screen, and gradients back again.

Activations, the EWA projection and the spherical harmonics are one pass over the splats. With J the
projection's Jacobian in world axes, the screen covariance is A A^T + BLUR, where A = J R S has the two
rows `across` and `down`.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from had_app import simd
from had_app.raster import rules
from had_app.raster.cpu import layout
from had_app.raster.cpu.harmonics import direction_gradient, fill_basis
from had_app.raster.cpu.layout import BAND, Footprints, Slots, Spans
from had_app.raster.cpu.vectors import (
    Mat,
    Quat,
    Vec,
    apply,
    apply_transposed,
    cross,
    dot,
    mix,
    rotation_matrix,
    row,
    set_row,
    times,
)
from had_app.splats.splats import SH_DC
from had_app.threads import inlined, kernel, single

PIECE = 512
"""Splats that a thread takes at a time."""

_0, _HALF, _1, _2 = single(0), single(0.5), single(1), single(2)
_NEAR, _BLUR, _MARGIN, _SH_DC = (
    single(rules.NEAR),
    single(rules.BLUR),
    single(rules.FRUSTUM_MARGIN),
    single(SH_DC),
)
_LOG2_E = single(math.log2(math.e))
_LOG_MIN_ALPHA = single(math.log(rules.MIN_ALPHA))


class Pinhole(NamedTuple):
    """A camera in float32."""

    camera_from_world: Mat
    position: Vec
    fx: float
    fy: float
    cx: float
    cy: float
    width: float
    height: float


class Arrays(NamedTuple):
    """The fields of `Splats`, or their gradients."""

    means: Float32[np.ndarray, "n 3"]
    log_scales: Float32[np.ndarray, "n 3"]
    wxyz: Float32[np.ndarray, "n 4"]
    opacity_logits: Float32[np.ndarray, " n"]
    sh_dc: Float32[np.ndarray, "n 3"]
    sh_rest: Float32[np.ndarray, "n rest 3"]


@inlined
def _slopes(local: Vec, lens: Pinhole) -> tuple[float, float, bool, bool]:
    """x / z and y / z, held near the frame so that splats beside it do not smear, and if each is free."""
    left, right = (
        (-_MARGIN * lens.width - lens.cx) / lens.fx,
        ((_1 + _MARGIN) * lens.width - lens.cx) / lens.fx,
    )
    top, bottom = (
        (-_MARGIN * lens.height - lens.cy) / lens.fy,
        ((_1 + _MARGIN) * lens.height - lens.cy) / lens.fy,
    )
    x, y = local[0] / local[2], local[1] / local[2]
    return min(max(x, left), right), min(max(y, top), bottom), left <= x <= right, top <= y <= bottom


@inlined
def _activated(log_scales: Vec, opacity_logit: float) -> tuple[Vec, float]:
    """The scales, and the odds against being opaque, from one vector exponential."""
    powers = simd.pack(log_scales[0], log_scales[1], log_scales[2], -opacity_logit) * _LOG2_E
    values = simd.exp2(_0 - simd.minimum(_0 - simd.minimum(powers, 100), 100))
    return (simd.lane(values, 0), simd.lane(values, 1), simd.lane(values, 2)), simd.lane(values, 3)


@inlined
def _turned(
    wxyz: Float32[np.ndarray, "n 4"], i: int, local: Vec, lens: Pinhole
) -> tuple[Quat, float, Mat, Vec, Vec]:
    """The unit quaternion, 1 / its former length, its matrix, and the rows of J R."""
    w, x, y, z = wxyz[i, 0], wxyz[i, 1], wxyz[i, 2], wxyz[i, 3]
    shrink = _1 / np.sqrt(w * w + x * x + y * y + z * z)
    unit = (w * shrink, x * shrink, y * shrink, z * shrink)
    turn = rotation_matrix(unit)
    slope_x, slope_y, _, _ = _slopes(local, lens)
    right, below, ahead = lens.camera_from_world
    zoom_x, zoom_y = lens.fx / local[2], lens.fy / local[2]
    turned_x = apply_transposed(turn, mix(zoom_x, right, -zoom_x * slope_x, ahead))
    turned_y = apply_transposed(turn, mix(zoom_y, below, -zoom_y * slope_y, ahead))
    return unit, shrink, turn, turned_x, turned_y


@inlined
def _clear(array: Float32[np.ndarray, "..."]) -> None:
    """Several times faster than Numba's `fill`."""
    flat = array.reshape(-1)
    for index in range(len(flat)):
        flat[index] = 0


@kernel
def project(
    worker: int,
    workers: int,
    splats: Arrays,
    lens: Pinhole,
    degree: int,
    footprints: Footprints,
    spans: Spans,
) -> None:
    means, log_scales, wxyz, opacity_logits, sh_dc, sh_rest = splats
    basis = np.empty(15, np.float32)
    for start in range(worker * PIECE, len(means), workers * PIECE):
        for i in range(start, min(start + PIECE, len(means))):
            spans[i, 1] = 0
            offset = mix(_1, row(means, i), -_1, lens.position)
            local = apply(lens.camera_from_world, offset)
            # Each test is written so that a NaN fails it.
            if not local[2] >= _NEAR:
                continue
            scales, odds = _activated(row(log_scales, i), opacity_logits[i])
            _, _, _, turned_x, turned_y = _turned(wxyz, i, local, lens)
            across, down = times(turned_x, scales), times(turned_y, scales)
            xx, xy, yy = dot(across, across) + _BLUR, dot(across, down), dot(down, down) + _BLUR
            # By Lagrange's identity, which unlike xx * yy - xy^2 does not cancel for long thin splats.
            normal = cross(across, down)
            determinant = dot(normal, normal) + _BLUR * (xx + yy - _BLUR)
            log_opacity = -np.log(_1 + odds)
            reach = _2 * (log_opacity - _LOG_MIN_ALPHA)
            if not (reach > _0 and determinant < single(1e30)):
                continue
            u, v = lens.fx * local[0] / local[2] + lens.cx, lens.fy * local[1] / local[2] + lens.cy
            half_width, half_height = np.sqrt(reach * xx), np.sqrt(reach * yy)
            if not (
                -half_width < u < lens.width + half_width and -half_height < v < lens.height + half_height
            ):
                continue
            top = int(np.ceil(max(v - half_height - _HALF, _0)))
            bottom = int(np.floor(min(v + half_height - _HALF, lens.height - _1)))

            color = mix(_SH_DC, row(sh_dc, i), _HALF, (_1, _1, _1))
            if degree > 0:
                closeness = _1 / np.sqrt(dot(offset, offset))
                fill_basis(offset[0] * closeness, offset[1] * closeness, offset[2] * closeness, degree, basis)
                for k in range((degree + 1) ** 2 - 1):
                    color = mix(_1, color, basis[k], (sh_rest[i, k, 0], sh_rest[i, k, 1], sh_rest[i, k, 2]))
            if not (top <= bottom and dot(color, color) < single(np.inf)):
                continue

            spans[i, 0], spans[i, 1] = top // BAND, bottom // BAND - top // BAND + 1
            footprints[i, layout.U], footprints[i, layout.V] = u, v
            footprints[i, layout.XX] = yy / determinant
            footprints[i, layout.XY] = -xy / determinant
            footprints[i, layout.YY] = xx / determinant
            footprints[i, layout.LOG_OPACITY] = log_opacity
            for channel in range(3):
                footprints[i, layout.RED + channel] = max(color[channel], _0)
            footprints[i, layout.DEPTH] = local[2]
            footprints[i, layout.REACH] = reach
            footprints[i, layout.HALF_WIDTH] = half_width


@kernel
def project_backward(
    worker: int,
    workers: int,
    splats: Arrays,
    lens: Pinhole,
    degree: int,
    footprints: Footprints,
    first_slots: Int32[np.ndarray, " n+1"],
    slots: Slots,
    gradients: Arrays,
) -> None:
    """Fill every element of `gradients`."""
    means, log_scales, wxyz, opacity_logits, _, sh_rest = splats
    g_means, g_log_scales, g_wxyz, g_opacity_logits, g_sh_dc, g_sh_rest = gradients
    basis, g_basis = np.empty(15, np.float32), np.empty(15, np.float32)
    g = np.empty(layout.SLOT_SIZE, np.float32)
    for start in range(worker * PIECE, len(means), workers * PIECE):
        end = min(start + PIECE, len(means))
        for array in (g_means, g_log_scales, g_wxyz, g_sh_dc):
            _clear(array[start:end])
        _clear(g_opacity_logits[start:end])
        _clear(g_sh_rest[start:end])
        for i in range(start, end):
            if first_slots[i] == first_slots[i + 1]:
                continue
            for column in range(layout.SLOT_SIZE):
                g[column] = slots[first_slots[i], column]
            for slot in range(first_slots[i] + 1, first_slots[i + 1]):
                for column in range(layout.SLOT_SIZE):
                    g[column] += slots[slot, column]

            offset = mix(_1, row(means, i), -_1, lens.position)
            local = apply(lens.camera_from_world, offset)
            scales, odds = _activated(row(log_scales, i), opacity_logits[i])
            unit, shrink, turn, turned_x, turned_y = _turned(wxyz, i, local, lens)
            across, down = times(turned_x, scales), times(turned_y, scales)

            # With C the inverse covariance and G its gradient, the gradient of A is -2 C G C A.
            xx, xy, yy = footprints[i, layout.XX], footprints[i, layout.XY], footprints[i, layout.YY]
            first, second = mix(xx, across, xy, down), mix(xy, across, yy, down)
            g_first = mix(-_2 * g[layout.XX], first, -g[layout.XY], second)
            g_second = mix(-g[layout.XY], first, -_2 * g[layout.YY], second)
            g_across, g_down = mix(xx, g_first, xy, g_second), mix(xy, g_first, yy, g_second)
            set_row(g_log_scales, i, mix(_1, times(g_across, across), _1, times(g_down, down)))

            # A small turn of the splat about its own axes, then that turn as a quaternion.
            g_turned_x, g_turned_y = times(g_across, scales), times(g_down, scales)
            torque = mix(_2 * shrink, cross(g_turned_x, turned_x), _2 * shrink, cross(g_turned_y, turned_y))
            axis = (unit[1], unit[2], unit[3])
            g_wxyz[i, 0] = -dot(axis, torque)
            g_wxyz[i, 1], g_wxyz[i, 2], g_wxyz[i, 3] = mix(unit[0], torque, _1, cross(axis, torque))

            # The centre moves the footprint, and through J it also changes the footprint's shape.
            z, ahead = local[2], lens.camera_from_world[2]
            _, _, x_is_free, y_is_free = _slopes(local, lens)
            g_slope_x, g_slope_y = lens.fx * g[layout.U], lens.fy * g[layout.V]
            if x_is_free:
                g_slope_x -= lens.fx / z * dot(apply(turn, g_turned_x), ahead)
            if y_is_free:
                g_slope_y -= lens.fy / z * dot(apply(turn, g_turned_y), ahead)
            g_z = g[layout.DEPTH] - (dot(g_across, across) + dot(g_down, down)) / z
            g_z -= (g_slope_x * local[0] + g_slope_y * local[1]) / (z * z)
            g_mean = apply_transposed(lens.camera_from_world, (g_slope_x / z, g_slope_y / z, g_z))

            g_opacity_logits[i] = g[layout.LOG_OPACITY] * odds / (_1 + odds)
            g_color = (
                g[layout.RED] if footprints[i, layout.RED] > _0 else _0,
                g[layout.GREEN] if footprints[i, layout.GREEN] > _0 else _0,
                g[layout.BLUE] if footprints[i, layout.BLUE] > _0 else _0,
            )
            set_row(g_sh_dc, i, times(g_color, (_SH_DC, _SH_DC, _SH_DC)))
            if degree > 0:
                closeness = _1 / np.sqrt(dot(offset, offset))
                direction = times(offset, (closeness, closeness, closeness))
                fill_basis(direction[0], direction[1], direction[2], degree, basis)
                for k in range((degree + 1) ** 2 - 1):
                    g_basis[k] = dot(g_color, (sh_rest[i, k, 0], sh_rest[i, k, 1], sh_rest[i, k, 2]))
                    for channel in range(3):
                        g_sh_rest[i, k, channel] = basis[k] * g_color[channel]
                g_direction = direction_gradient(direction[0], direction[1], direction[2], degree, g_basis)
                g_offset = mix(_1, g_direction, -dot(g_direction, direction), direction)
                g_mean = mix(_1, g_mean, closeness, g_offset)
            set_row(g_means, i, g_mean)
