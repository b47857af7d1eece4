"""PatchMatch stereo with slanted windows (Bleyer et al., 2011), for one photo against a few others.

Each cell of a grid holds a plane, as inverse depth and its two slopes per pixel. A pixel (u, v) with
inverse depth r appears in a source photo at `projection @ (u, v, 1, r)`, so a plane's window is an affine
function of the offset before the division.
"""

import numpy as np
from jaxtyping import Float32, Int64

from had_app.threads import inlined, kernel, single

STRIDE = 2
"""Pixels between the grid's cells."""
RADIUS = 4
"""The window reaches this far, and samples every other pixel."""
WORST = single(1)
"""The cost of a window that does not match at all, or has no texture."""

_SAMPLES = (RADIUS + 1) ** 2
_SWEEPS = 5
_0, _HALF, _1 = single(0), single(0.5), single(1)
_MIN_VARIANCE = single(_SAMPLES * 0.004**2)
_MAX_TANGENT = 6.0


@inlined
def _coordinate(
    m: Float32[np.ndarray, "3 4"], axis: int, u: float, v: float, plane: tuple[float, float, float]
) -> tuple[float, float, float]:
    """One homogeneous coordinate in the source photo, and its change per pixel across and down."""
    r, a, b = plane
    value = m[axis, 0] * u + m[axis, 1] * v + m[axis, 2] + m[axis, 3] * r
    return value, m[axis, 0] + m[axis, 3] * a, m[axis, 1] + m[axis, 3] * b


@inlined
def _mismatch(
    window: Float32[np.ndarray, "25"],
    source: Float32[np.ndarray, "h w"],
    size: Int64[np.ndarray, "2"],
    m: Float32[np.ndarray, "3 4"],
    u: float,
    v: float,
    plane: tuple[float, float, float],
) -> float:
    """1 - the normalised cross-correlation with `window`, which has zero mean and unit length."""
    x0, dx_du, dx_dv = _coordinate(m, 0, u, v, plane)
    y0, dy_du, dy_dv = _coordinate(m, 1, u, v, plane)
    z0, dz_du, dz_dv = _coordinate(m, 2, u, v, plane)
    if not z0 > single(1e-3):
        return WORST
    # Over so small a window the homography is as good as affine.
    x, y = x0 / z0, y0 / z0
    xu, xv = (dx_du - x * dz_du) / z0, (dx_dv - x * dz_dv) / z0
    yu, yv = (dy_du - y * dz_du) / z0, (dy_dv - y * dz_dv) / z0
    x, y = x - _HALF, y - _HALF
    wide, high = single(RADIUS) * (abs(xu) + abs(xv)), single(RADIUS) * (abs(yu) + abs(yv))
    inside = wide < x < single(size[0] - 1.01) - wide and high < y < single(size[1] - 1.01) - high
    # A window seen from behind, edge-on or at another scale would match only by chance.
    if not (inside and single(0.2) < xu * yv - xv * yu < single(5)):
        return WORST
    total = squares = product = _0
    for index in range(_SAMPLES):
        du, dv = single(2 * (index % (RADIUS + 1)) - RADIUS), single(2 * (index // (RADIUS + 1)) - RADIUS)
        px, py = x + xu * du + xv * dv, y + yu * du + yv * dv
        column, row = np.uint32(px), np.uint32(py)
        across, down = px - single(column), py - single(row)
        upper, lower = source[row, column], source[row + np.uint32(1), column]
        upper += across * (source[row, column + np.uint32(1)] - upper)
        lower += across * (source[row + np.uint32(1), column + np.uint32(1)] - lower)
        value = upper + down * (lower - upper)
        total += value
        squares += value * value
        product += value * window[index]
    variance = squares - total * total / single(_SAMPLES)
    return min(_1 - product / np.sqrt(variance), WORST) if variance > _MIN_VARIANCE else WORST


@inlined
def _fill_window(
    image: Float32[np.ndarray, "h w"], column: int, row: int, window: Float32[np.ndarray, "25"]
) -> bool:
    """Return whether it has any texture."""
    mean = variance = _0
    for index in range(_SAMPLES):
        window[index] = image[
            row + 2 * (index // (RADIUS + 1)) - RADIUS, column + 2 * (index % (RADIUS + 1)) - RADIUS
        ]
        mean += window[index] / single(_SAMPLES)
    for index in range(_SAMPLES):
        variance += (window[index] - mean) * (window[index] - mean)
    for index in range(_SAMPLES):
        window[index] = (window[index] - mean) / np.sqrt(variance)
    return variance > _MIN_VARIANCE


@kernel
def match(
    image: Float32[np.ndarray, "h w"],
    sources: Float32[np.ndarray, "s side side"],
    sizes: Int64[np.ndarray, "s 2"],
    projections: Float32[np.ndarray, "s 3 4"],
    focal: float,
    nearest: float,
    planes: Float32[np.ndarray, "rows columns 3"],
    costs: Float32[np.ndarray, "rows columns"],
) -> None:
    """Improve `planes` in place, up to the inverse depth `nearest`. Cell (0, 0) is pixel (RADIUS, RADIUS)."""
    np.random.seed(0)
    rows, columns = costs.shape
    window = np.empty(_SAMPLES, np.float32)
    for sweep in range(_SWEEPS):
        back, scale = 1 - 2 * (sweep % 2), 0.5**sweep
        for cell in range(rows * columns):
            y, x = divmod(cell if back == 1 else rows * columns - 1 - cell, columns)
            column, row = RADIUS + STRIDE * x, RADIUS + STRIDE * y
            if not _fill_window(image, column, row, window):
                continue
            # Its own plane, its two neighbours' that were just improved, two nudges, and a fresh guess.
            for attempt in range(0 if sweep == 0 else 1, 6):
                from_x, from_y = x - back * (attempt == 1), y - back * (attempt == 2)
                if not (0 <= from_x < columns and 0 <= from_y < rows):
                    continue
                r, a, b = planes[from_y, from_x, 0], planes[from_y, from_x, 1], planes[from_y, from_x, 2]
                r += single(STRIDE) * (a * single(x - from_x) + b * single(y - from_y))
                if attempt == 5:
                    r, a, b = single(nearest * np.random.random()), _0, _0
                elif attempt >= 3:
                    nudge = scale * (1.0 if attempt == 3 else 0.2)
                    r *= single(1 + 0.1 * nudge * (2 * np.random.random() - 1))
                    a += single(3 * nudge * r / focal * (2 * np.random.random() - 1))
                    b += single(3 * nudge * r / focal * (2 * np.random.random() - 1))
                if not (0 < r < nearest and max(abs(a), abs(b)) * focal < _MAX_TANGENT * r):
                    continue
                best = second = WORST
                for s in range(len(sources)):
                    u, v = single(column) + _HALF, single(row) + _HALF
                    cost = _mismatch(window, sources[s], sizes[s], projections[s], u, v, (r, a, b))
                    best, second = min(best, cost), min(second, max(best, cost))
                # A surface is often hidden from all but one source, so a second opinion only helps.
                cost = single(0.7) * best + single(0.3) * min(second, single(0.7))
                if cost < costs[y, x]:
                    costs[y, x] = cost
                    planes[y, x, 0], planes[y, x, 1], planes[y, x, 2] = r, a, b
