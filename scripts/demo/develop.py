"""Turns a noisy trace into a photo. Only the lighting is smoothed, so textures stay sharp."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import gaussian_filter

Planes = Float[np.ndarray, "3 h w"]

EXPOSURE = 1.12
GLOSS = 0.03  # Added to albedos, for the reflection that they do not tint.


@dataclass(frozen=True)
class Layers:
    direct: Planes
    albedo: Planes
    bounced: Planes
    bounced_albedo: Planes
    normal: Planes
    position: Planes


def _smooth(light: Planes, guide: Float[np.ndarray, "channels h w"], step: int) -> Planes:
    """One à-trous pass: average with the neighbours a step away whose guide values are close."""
    padding, (_, height, width) = ((0, 0), (step, step), (step, step)), light.shape
    guides, lights = np.pad(guide, padding, "reflect"), np.pad(light, padding, "reflect")
    total, weights = np.zeros_like(light), np.zeros_like(light[0])
    for row, column in np.ndindex(3, 3):
        window = np.s_[:, row * step : row * step + height, column * step : column * step + width]
        weight = np.exp(-((guides[window] - guide) ** 2).sum(0)) * 0.6 ** (abs(row - 1) + abs(column - 1))
        total += weight * lights[window]
        weights += weight
    return total / weights


def denoise(layers: Layers) -> Planes:
    albedo = layers.albedo + GLOSS
    geometry = np.concatenate([layers.normal / 0.5, layers.position / 0.06])
    direct = layers.direct / albedo
    for step, tolerance in ((1, 0.5), (1, 0.15), (2, 0.07)):
        level = np.log(direct.mean(0, keepdims=True) + 0.15)
        direct = _smooth(direct, np.concatenate([geometry, level / tolerance]), step)
    # The ceiling on bounced light removes fireflies off the glazes.
    bounced = (layers.bounced / (layers.bounced_albedo + GLOSS)).clip(0, 1)
    for step, strictness in ((1, 0.4), (2, 0.8), (4, 1.5), (1, 0.8)):
        bounced = _smooth(bounced, strictness * geometry, step)
    return albedo * (direct + bounced)


def develop(layers: Layers) -> UInt8[np.ndarray, "h w 3"]:
    """Denoise, roll off highlights, soften the box filter's edges and encode as sRGB."""
    linear = EXPOSURE * denoise(layers).clip(0).transpose(1, 2, 0)
    linear = gaussian_filter(linear / (1 + linear**3) ** (1 / 3), (0.38, 0.38, 0))
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * encoded).astype(np.uint8)
