"""Splitting pictures into fine detail, coarse detail and what is left."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad


def soften(images: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
    """A 3 x 3 binomial blur."""
    x = pad(images, (1, 1, 1, 1), mode="replicate")
    x = (x[..., :-2] + x[..., 2:]).add_(x[..., 1:-1], alpha=2)
    return (x[..., :-2, :] + x[..., 2:, :]).add_(x[..., 1:-1, :], alpha=2).div_(16)


def bands(images: Float[Tensor, "b c h w"]) -> Float[Tensor, "b 3 c h w"]:
    """They add up to the picture."""
    height, width = images.shape[2:]
    soft, small = soften(images), soften(avg_pool2d(images, 4, ceil_mode=True))
    smooth = interpolate(small, scale_factor=4, mode="bilinear")[..., :height, :width]
    return torch.stack([images - soft, soft - smooth, smooth], dim=1)
