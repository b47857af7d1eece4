"""Structural similarity (Wang et al., 2004): an 11 x 11 Gaussian window with sigma 1.5."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import SsimPadding

RADIUS = 5
_BELL = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / (2 * 1.5**2))
WINDOW = (_BELL / _BELL.sum()).astype(np.float32)
C1, C2 = 0.01**2, 0.03**2


def ssim(
    a: Float[Tensor, "3 h w"], b: Float[Tensor, "3 h w"], padding: SsimPadding = "zero"
) -> Float[Tensor, ""]:
    """The mean over pixels and channels."""
    maps = torch.cat([a, b, a * a + b * b, a * b])[None]
    margin = RADIUS if padding == "zero" else 0
    window = a.new_tensor(WINDOW).repeat(12, 1, 1)
    maps = torch.conv2d(maps, window[:, :, None, :], padding=(0, margin), groups=12)
    maps = torch.conv2d(maps, window[:, :, :, None], padding=(margin, 0), groups=12)
    mean_a, mean_b, squares, product = maps[0].chunk(4)
    mean_product, mean_squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    brightness = (2 * mean_product + C1) / (mean_squares + C1)
    return (brightness * (2 * (product - mean_product) + C2) / (squares - mean_squares + C2)).mean()
