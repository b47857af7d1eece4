"""Hallucinations made on purpose, so that a scorer learns faults that the built-in prior never makes."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor

from had_app import pyramid

Picture = Float[Tensor, "3 h w"]


def _pasted_object(picture: Picture, other: Picture, random: Generator) -> Picture:
    return other


def _swapped_texture(picture: Picture, other: Picture, random: Generator) -> Picture:
    own, foreign = pyramid.split(picture[None], 4), pyramid.split(other[None], 4)
    return pyramid.merge([*(random.uniform(1, 3) * band for band in foreign[:-1]), own[-1]])[0].clamp(0, 1)


def _shifted_structure(picture: Picture, other: Picture, random: Generator) -> Picture:
    return picture.roll((random.integers(2, 14, 2) * random.choice([-1, 1], 2)).tolist(), (1, 2))


def _color_block(picture: Picture, other: Picture, random: Generator) -> Picture:
    return picture.lerp(picture.new_tensor(random.random((3, 1, 1))), min(1, random.uniform(0.2, 1.5)))


_KINDS: tuple[Callable[[Picture, Picture, Generator], Picture], ...] = (
    _pasted_object,
    _swapped_texture,
    _shifted_structure,
    _color_block,
)


def plant(picture: Picture, other: Picture, random: Generator) -> Picture:
    """With one fault in a random oval or box, whose edge may be soft. `other` lends foreign content."""
    fake = _KINDS[random.integers(len(_KINDS))](picture, other, random)
    power = float(random.choice([2, 12]))
    rows, columns = (
        (
            (torch.arange(side, device=picture.device) / side - random.random()) / random.uniform(0.05, 0.5)
        ).abs()
        for side in picture.shape[1:]
    )
    radius = (rows[:, None] ** power + columns**power) ** (1 / power)
    return picture.lerp(fake, ((1 - radius) * random.uniform(2, 30)).clamp(0, 1))
