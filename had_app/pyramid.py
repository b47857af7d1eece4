"""Pictures at several scales."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

Images = Float[Tensor, "b c h w"]


def halved(images: Images) -> Images:
    return avg_pool2d(images, 2, ceil_mode=True)


def doubled(images: Images, like: Tensor) -> Images:
    """Cut to the size of `like`, whose sides may be odd."""
    return interpolate(images, scale_factor=2, mode="bilinear")[..., : like.shape[-2], : like.shape[-1]]


def split(images: Images, levels: int) -> list[Images]:
    """A Laplacian pyramid: detail from fine to coarse, and then what is left."""
    bands = []
    for _ in range(levels - 1):
        smaller = halved(images)
        bands.append(images - doubled(smaller, images))
        images = smaller
    return [*bands, images]


def merge(bands: Sequence[Images]) -> Images:
    images = bands[-1]
    for band in reversed(bands[:-1]):
        images = band + doubled(images, band)
    return images


def filled(sums: Float[Tensor, "c h w"], weights: Float[Tensor, "h w"], default: float) -> Images:
    """Weighted values over ever coarser versions of themselves, which fill their holes."""
    if weights.numel() == 1:
        return (sums + 1e-6 * default) / (weights + 1e-6)
    smaller = halved(torch.cat([sums, weights[None]]))
    return sums + (1 - weights) * doubled(filled(smaller[:-1], smaller[-1], default)[None], weights)[0]
