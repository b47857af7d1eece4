"""What priors and scorers are given: a novel view's render, and the photos nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.backdrop import backdrop_pixels
from had_app.multiview.warping import look_up
from had_app.pyramid import filled, halved
from had_app.raster.render import render
from had_app.raster.weights import contributions, render_haze
from had_app.scene.camera import Camera, nearest_first
from had_app.scene.photos import Photo
from had_app.splats.splats import Splats

CONTEXT = 3
"""A query has at least this many references, if the scene has that many photos."""
_WITNESSES = 8
"""The nearest photos that are asked whether they see a point."""


@dataclass(frozen=True, eq=False)
class Reference:
    photo: Photo
    depth: Float[Tensor, "rh rw"]
    """The splats' depth, as seen by the photo's camera."""
    color: Float[Tensor, "3 rh rw"]
    """Their render there."""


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
    doubts: Float[Tensor, "4 h w"]
    """Reasons to distrust the render, in 0..1: its splats loom larger here than in the photos, few photos
    show them, they are spread out in depth, and few photos see the point at the render's depth."""


class Queries:
    """Makes queries for one state of the splats, drawing what each photo sees at most once."""

    def __init__(self, splats: Splats, photos: Sequence[Photo], backdrop: Splats | None = None) -> None:
        self._splats, self._backdrop = splats, backdrop
        self._photos = photos
        self._references: dict[int, Reference] = {}
        self._contributions: dict[int, Float[Tensor, " n"]] = {}

    def at(self, camera: Camera, references: int = CONTEXT) -> Query:
        nearest = nearest_first(camera, [photo.camera for photo in self._photos])
        color, alpha, depth = self._layers(camera)
        shares = torch.stack([self._contribution(index) for index in nearest[:_WITNESSES]])
        here, there = contributions(self._splats, _coarse(camera)), shares.sum(dim=0)
        looming = here / (here + there + 1e-12)
        lonely = (shares.amax(dim=0) + 1e-12) / (there + 1e-12)
        haze, drawn = render_haze(self._splats, camera, torch.stack([looming, lonely], dim=1))
        unseen = self._unseen(camera, depth, nearest[:_WITNESSES])
        doubts = torch.cat([drawn + 1 - alpha, torch.stack([(3 * haze).tanh(), unseen])]).clamp(0, 1)
        chosen = tuple(map(self._reference, nearest[: max(references, CONTEXT)]))
        return Query(camera, color, alpha, depth, chosen, doubts)

    def named(self, names: Sequence[str]) -> list[Reference]:
        indices = {photo.name: index for index, photo in enumerate(self._photos)}
        return [self._reference(indices[name]) for name in names if name in indices]

    def _layers(self, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
        picture = render(self._splats, camera, background=backdrop_pixels(self._backdrop, camera))
        return picture.color.clamp(0, 1), picture.alpha, filled(picture.depth_sum[None], picture.alpha, 1)[0]

    def _unseen(self, camera: Camera, depth: Float[Tensor, "h w"], photos: list[int]) -> Float[Tensor, "h w"]:
        small = halved(halved(depth[None, None]))[0, 0]
        camera, seen = camera.resized(*small.shape[::-1]), torch.zeros_like(small)
        for reference in map(self._reference, photos):
            found = look_up(camera, small, reference.photo.camera, reference.depth[None])
            seen += found.covered * (1.5 - 10 * (found.depth / found.layers[0]).log()).clamp(0, 1)
        return torch.nn.functional.interpolate(0.5 ** seen[None, None], depth.shape, mode="bilinear")[0, 0]

    def _reference(self, index: int) -> Reference:
        if index not in self._references:
            color, _, depth = self._layers(self._photos[index].camera)
            self._references[index] = Reference(self._photos[index], depth, color)
        return self._references[index]

    def _contribution(self, index: int) -> Float[Tensor, " n"]:
        if index not in self._contributions:
            self._contributions[index] = contributions(self._splats, _coarse(self._photos[index].camera))
        return self._contributions[index]


def _coarse(camera: Camera) -> Camera:
    return camera.shrunk_to(max(camera.width, camera.height) // 2)
