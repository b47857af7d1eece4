"""Pictures at several scales."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate

Images = Float[Tensor, "b c h w"]


def evened(images: Images) -> Images:
    """An odd side's last line is repeated."""
    for axis in (-1, -2):
        if images.shape[axis] % 2:
            images = torch.cat([images, images.narrow(axis, -1, 1)], dim=axis)
    return images


def halved(images: Images) -> Images:
    """The mean of each two by two. Pooling gives the same, several times more slowly."""
    rows, columns = (-(-side // 2) for side in images.shape[-2:])
    return interpolate(evened(images), (rows, columns), mode="bilinear")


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
    smaller = halved(torch.cat([sums, weights[None]])[None])[0]
    return sums + (1 - weights) * doubled(filled(smaller[:-1], smaller[-1], default)[None], weights)[0]
