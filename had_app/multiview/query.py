"""What priors and scorers are given: a novel view's render, and the photos nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from had_app.multiview.backdrop import backdrop_pixels
from had_app.raster.render import render
from had_app.scene.camera import Camera, nearest_first
from had_app.scene.photos import Photo
from had_app.splats.splats import Splats

CONTEXT = 3
"""A query has at least this many references, if the scene has that many photos."""


@dataclass(frozen=True, eq=False)
class Reference:
    photo: Photo
    depth: Float[Tensor, "rh rw"]
    """The splats' depth, as seen by the photo's camera."""


@dataclass(frozen=True, eq=False)
class Query:
    camera: Camera
    color: Float[Tensor, "3 h w"]
    """The splats' render, in 0..1. The backdrop shows here, but not in alpha or depth."""
    alpha: Float[Tensor, "h w"]
    depth: Float[Tensor, "h w"]
    """Camera z. Holes are filled from their surroundings."""
    references: tuple[Reference, ...]
    """Training photos, nearest first. Their sizes may differ from the render's."""


class Queries:
    """Makes queries for one state of the splats, drawing each photo's depth at most once."""

    def __init__(self, splats: Splats, photos: Sequence[Photo], backdrop: Splats | None = None) -> None:
        self._splats, self._backdrop = splats, backdrop
        self._photos = photos
        self._references: dict[int, Reference] = {}

    def at(self, camera: Camera, references: int = CONTEXT) -> Query:
        nearest = nearest_first(camera, [photo.camera for photo in self._photos])[: max(references, CONTEXT)]
        picture = render(self._splats, camera, background=backdrop_pixels(self._backdrop, camera))
        color, depth = picture.color.clamp(0, 1), _filled(picture.depth_sum, picture.alpha)
        return Query(camera, color, picture.alpha, depth, tuple(map(self._reference, nearest)))

    def _reference(self, index: int) -> Reference:
        if index not in self._references:
            photo = self._photos[index]
            picture = render(self._splats, photo.camera)
            self._references[index] = Reference(photo, _filled(picture.depth_sum, picture.alpha))
        return self._references[index]


def _filled(depth_sum: Float[Tensor, "h w"], alpha: Float[Tensor, "h w"]) -> Float[Tensor, "h w"]:
    """Composite the depth over a coarser version of itself, so that it is defined everywhere."""
    if alpha.numel() == 1:
        return (depth_sum + 1e-6) / (alpha + 1e-6)
    halved = avg_pool2d(torch.stack([depth_sum, alpha]), 2, ceil_mode=True)
    behind = interpolate(_filled(*halved)[None, None], alpha.shape, mode="bilinear")[0, 0]
    return depth_sum + (1 - alpha) * behind
