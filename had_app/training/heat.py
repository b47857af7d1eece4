"""Scores as colours, on one fixed scale."""

from functools import cache

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from had_app.scene.photos import to_bytes

HEAT_MAX = 0.25
"""The score at the top of the scale."""


@cache
def palette() -> UInt8[np.ndarray, "256 3"]:
    from nerfview import apply_float_colormap

    return to_bytes(apply_float_colormap(torch.linspace(0, 1, 256)[:, None], "inferno")).numpy()


def heatmap(scores: Float[Tensor, "h w"]) -> Image.Image:
    return Image.fromarray(palette()[to_bytes(scores.float() / HEAT_MAX).numpy()])
