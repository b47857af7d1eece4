"""Structural similarity (Wang et al., 2004): an 11 x 11 Gaussian window with sigma 1.5."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import SsimPadding

RADIUS = 5
_BELL = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / (2 * 1.5**2))
_WEIGHTS = tuple((_BELL / _BELL.sum()).tolist())
WINDOW = np.array(_WEIGHTS, np.float32)
C1, C2 = 0.01**2, 0.03**2


def ssim(
    a: Float[Tensor, "3 h w"], b: Float[Tensor, "3 h w"], padding: SsimPadding = "zero"
) -> Float[Tensor, ""]:
    """The mean over pixels and channels."""
    maps = torch.cat([a, b, a * a + b * b, a * b])
    maps = torch.nn.functional.pad(maps, [RADIUS if padding == "zero" else 0] * 4)
    # As sums of shifted copies, which a compiler can fuse with the rest, where a convolution would be a call.
    for axis in (1, 2):
        length = maps.shape[axis] - 2 * RADIUS
        blurred = _WEIGHTS[0] * maps.narrow(axis, 0, length)
        for tap in range(1, len(_WEIGHTS)):
            blurred = blurred.add(maps.narrow(axis, tap, length), alpha=_WEIGHTS[tap])
        maps = blurred
    mean_a, mean_b, squares, product = maps.chunk(4)
    mean_product, mean_squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    brightness = (2 * mean_product + C1) / (mean_squares + C1)
    return (brightness * (2 * (product - mean_product) + C2) / (squares - mean_squares + C2)).mean()
