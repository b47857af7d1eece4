"""Alpha compositing and its gradient, one band at a time.

A band's pixels stay in cache while its splats are drawn front to back, each over exactly the columns that
its ellipse covers. A pixel that has ended keeps its transmittance with the sign flipped, which fails every
later test without a branch.
"""

import math

import numpy as np
from jaxtyping import Float32, Int32, UInt8

from had_app import simd
from had_app.raster import rules
from had_app.raster.cpu import layout
from had_app.raster.cpu.binning import Bins
from had_app.raster.cpu.layout import BAND, Footprints, Slots
from had_app.simd import Vector, load, store, total, where
from had_app.threads import inlined, kernel, single

Layers = Float32[np.ndarray, "5 h w"]
"""Red, green, blue, composited depth and alpha."""

_0, _HALF, _1 = single(0), single(0.5), single(1)
_LOG2_E, _LOG2_MIN_ALPHA = single(math.log2(math.e)), single(math.log2(rules.MIN_ALPHA))
_LOG2_MAX_ALPHA, _MIN_TRANSMITTANCE = single(math.log2(rules.MAX_ALPHA)), single(rules.MIN_TRANSMITTANCE)
_FORWARD_STRIDE, _BACKWARD_STRIDE = 5 * BAND, 7 * BAND
_LOOK_AHEAD = 6


@inlined
def _scratch(size: int) -> Float32[np.ndarray, " size"]:
    """An array whose vectors do not straddle cache lines."""
    padded = np.empty(size + 16, np.float32)
    skip = (-np.int64(padded.ctypes.data) % 64) // 4
    return padded[skip : skip + size]


@inlined
def _fetch_ahead(
    rows: Float32[np.ndarray, "n c"], entries: Int32[np.ndarray, "entries 4"], entry: int, column: int
) -> None:
    """Depth order jumps all over memory, so ask early for the row that a later entry points to."""
    start = entries[min(entry + _LOOK_AHEAD, len(entries) - 1), column] * rows.shape[1]
    simd.prefetch(rows, start)
    simd.prefetch(rows, start + rows.shape[1] - 1)


@inlined
def _columns(footprints: Footprints, i: int, top: int, width: int) -> tuple[int, int]:
    """The range of columns in which the ellipse meets the band that starts at row `top`."""
    xx, xy, yy = footprints[i, layout.XX], footprints[i, layout.XY], footprints[i, layout.YY]
    u, reach = footprints[i, layout.U] - _HALF, footprints[i, layout.REACH]
    upper = single(top) + _HALF - footprints[i, layout.V]
    lower = upper + single(BAND - 1)
    # The ellipse is widest on the rows nearest to its two tips.
    tip = -xy / yy * footprints[i, layout.HALF_WIDTH]
    left_dy, right_dy = min(max(-tip, upper), lower), min(max(tip, upper), lower)
    determinant = max(xx * yy - xy * xy, _0)
    left = (-xy * left_dy - np.sqrt(max(xx * reach - determinant * left_dy * left_dy, _0))) / xx
    right = (-xy * right_dy + np.sqrt(max(xx * reach - determinant * right_dy * right_dy, _0))) / xx
    first = np.ceil(min(max(u + left, _0), single(width)))
    end = np.floor(min(max(u + right + _1, _0), single(width)))
    return int(first), int(end)


@inlined
def _exponent(footprints: Footprints, i: int, dy: Vector) -> tuple[Vector, Vector, Vector]:
    """log2(alpha) as a polynomial in dx, highest power first, for the band's eight rows."""
    constant = footprints[i, layout.LOG_OPACITY] - _HALF * footprints[i, layout.YY] * dy * dy
    square = simd.full(-_HALF * _LOG2_E * footprints[i, layout.XX])
    return square, -_LOG2_E * footprints[i, layout.XY] * dy, _LOG2_E * constant


@inlined
def _blend(
    exponent: tuple[Vector, Vector, Vector], dx: Vector, light: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """A splat's log2(alpha), alpha and weight in one column, and the transmittance that it leaves."""
    power = simd.minimum((exponent[0] * dx + exponent[1]) * dx + exponent[2], _LOG2_MAX_ALPHA)
    alpha = where(power > _LOG2_MIN_ALPHA, simd.exp2(power), _0)
    weight = alpha * light
    left = light - weight
    goes_on = left > _MIN_TRANSMITTANCE
    return power, alpha, where(goes_on, weight, _0), where(goes_on, left, _0 - simd.absolute(light))


@kernel
def composite(
    worker: int,
    workers: int,
    footprints: Footprints,
    bins: Bins,
    background: UInt8[np.ndarray, "3 h w"],
    with_depth: bool,
    layers: Layers,
) -> None:
    """An empty `background` is black."""
    first_entries, entries, _ = bins
    _, height, width = layers.shape
    # For each column: the four composited layers, then transmittance.
    pixels = _scratch(width * _FORWARD_STRIDE)
    for band in range(worker, len(first_entries) - 1, workers):
        top = band * BAND
        for x in range(width):
            for layer in range(5):
                store(pixels, x * _FORWARD_STRIDE + layer * BAND, simd.full(layer == 4))
        # In a loop of their own, these long calculations overlap and do not hold up the drawing.
        for entry in range(first_entries[band], first_entries[band + 1]):
            _fetch_ahead(footprints, entries, entry, 0)
            entries[entry, 2], entries[entry, 3] = _columns(footprints, entries[entry, 0], top, width)
        for entry in range(first_entries[band], first_entries[band + 1]):
            i, first, end = entries[entry, 0], entries[entry, 2], entries[entry, 3]
            exponent = _exponent(footprints, i, simd.ramp(single(top) + _HALF - footprints[i, layout.V]))
            red, green = footprints[i, layout.RED], footprints[i, layout.GREEN]
            blue, depth = footprints[i, layout.BLUE], footprints[i, layout.DEPTH]
            dx = simd.full(single(first) + _HALF - footprints[i, layout.U])
            for x in range(first, end):
                at = x * _FORWARD_STRIDE
                _, _, weight, light = _blend(exponent, dx, load(pixels, at + 4 * BAND))
                store(pixels, at, load(pixels, at) + weight * red)
                store(pixels, at + BAND, load(pixels, at + BAND) + weight * green)
                store(pixels, at + 2 * BAND, load(pixels, at + 2 * BAND) + weight * blue)
                if with_depth:
                    store(pixels, at + 3 * BAND, load(pixels, at + 3 * BAND) + weight * depth)
                store(pixels, at + 4 * BAND, light)
                dx += _1
        for x in range(width):
            at = x * _FORWARD_STRIDE + 4 * BAND
            store(pixels, at, _1 - simd.absolute(load(pixels, at)))
        for layer in range(5):
            for lane in range(min(BAND, height - top)):
                line = layers[layer, top + lane]
                for x in range(width):
                    line[x] = pixels[np.uint64(x * _FORWARD_STRIDE + layer * BAND + lane)]
        for layer in range(len(background)):
            for y in range(top, min(top + BAND, height)):
                line, alphas, behind = layers[layer, y], layers[4, y], background[layer, y]
                for x in range(width):
                    line[x] += (_1 - alphas[x]) * single(behind[x]) * single(1 / 255)


@kernel
def composite_backward(
    worker: int,
    workers: int,
    footprints: Footprints,
    bins: Bins,
    layers: Layers,
    gradients: Layers,
    slots: Slots,
) -> None:
    """Replay the forward pass. `behind` is what all that is not yet drawn adds to the loss, to first order.

    `gradients` may stop after the colours, if nothing depends on depth or alpha.
    """
    first_entries, entries, _ = bins
    _, height, width = layers.shape
    # For each column: the five layers' gradients, then transmittance and `behind`.
    pixels = _scratch(width * _BACKWARD_STRIDE)
    sums = np.empty(width, np.float32)
    for band in range(worker, len(first_entries) - 1, workers):
        top = band * BAND
        for x in range(width):
            for layer in range(7):
                store(pixels, x * _BACKWARD_STRIDE + layer * BAND, simd.full(layer == 5))
        for lane in range(min(BAND, height - top)):
            sums.fill(0)
            for layer in range(len(gradients)):
                values, line = layers[layer, top + lane], gradients[layer, top + lane]
                for x in range(width):
                    sums[x] += values[x] * line[x]
                for x in range(width):
                    pixels[np.uint64(x * _BACKWARD_STRIDE + layer * BAND + lane)] = line[x]
            for x in range(width):
                pixels[np.uint64(x * _BACKWARD_STRIDE + 6 * BAND + lane)] = sums[x]

        for entry in range(first_entries[band], first_entries[band + 1]):
            i, slot = entries[entry, 0], entries[entry, 1]
            _fetch_ahead(footprints, entries, entry, 0)
            _fetch_ahead(slots, entries, entry, 1)
            first, end = entries[entry, 2], entries[entry, 3]
            dy = simd.ramp(single(top) + _HALF - footprints[i, layout.V])
            exponent = _exponent(footprints, i, dy)
            red, green = footprints[i, layout.RED], footprints[i, layout.GREEN]
            blue, depth = footprints[i, layout.BLUE], footprints[i, layout.DEPTH]
            dx = simd.full(single(first) + _HALF - footprints[i, layout.U])
            # Moments in dx of the gradient of log(alpha). Those in dy follow, since dy is fixed per lane.
            zeroth = by_dx = by_dx_squared = g_red = g_green = g_blue = g_depth = simd.full(0)
            for x in range(first, end):
                at = x * _BACKWARD_STRIDE
                power, alpha, weight, light = _blend(exponent, dx, load(pixels, at + 5 * BAND))
                to_red, to_green = load(pixels, at), load(pixels, at + BAND)
                to_blue = load(pixels, at + 2 * BAND)
                own = to_red * red + to_green * green + to_blue * blue
                if len(gradients) > 3:
                    own += load(pixels, at + 3 * BAND) * depth + load(pixels, at + 4 * BAND)
                    g_depth += weight * load(pixels, at + 3 * BAND)
                own *= weight
                behind = load(pixels, at + 6 * BAND) - own
                store(pixels, at + 5 * BAND, light)
                store(pixels, at + 6 * BAND, behind)
                g_power = where(weight > _0, own - behind * (alpha / (_1 - alpha)), _0)
                g_power = where(simd.full(_LOG2_MAX_ALPHA) > power, g_power, _0)
                zeroth += g_power
                by_dx += g_power * dx
                by_dx_squared += g_power * dx * dx
                g_red += weight * to_red
                g_green += weight * to_green
                g_blue += weight * to_blue
                dx += _1
            sum_x, sum_y = total(by_dx), total(zeroth * dy)
            slots[slot, layout.U] = footprints[i, layout.XX] * sum_x + footprints[i, layout.XY] * sum_y
            slots[slot, layout.V] = footprints[i, layout.XY] * sum_x + footprints[i, layout.YY] * sum_y
            slots[slot, layout.XX] = -_HALF * total(by_dx_squared)
            slots[slot, layout.XY] = -total(by_dx * dy)
            slots[slot, layout.YY] = -_HALF * total(zeroth * dy * dy)
            slots[slot, layout.LOG_OPACITY] = total(zeroth)
            slots[slot, layout.RED], slots[slot, layout.GREEN] = total(g_red), total(g_green)
            slots[slot, layout.BLUE], slots[slot, layout.DEPTH] = total(g_blue), total(g_depth)
