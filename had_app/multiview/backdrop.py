"""A distant shell of fixed splats, so that directions no photo covers show a likely colour and not black."""

import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from had_app.config import Config
from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.scene.photos import to_bytes
from had_app.splats.splats import Splats, splats_from_points

_COUNT = 200
_MIN_BUDGET = 5000
"""With fewer splats than this in all, they are better spent on the scene itself."""
_DISTANCE = 20.0
"""In multiples of the distance that holds the cameras and most points."""
_BLUR = 0.25
"""Radians."""


def make_backdrop(scene: Scene, config: Config, device: torch.device) -> Splats | None:
    """Each splat has the mean colour of the pixels that look roughly its way."""
    photos, points = scene.photos, scene.points
    in_empty_space = any(photo.alpha is not None for photo in photos)
    if not config.splats.backdrop or config.max_splats < _MIN_BUDGET or config.init or in_empty_space:
        return None
    heights = 1 - (2 * np.arange(_COUNT) + 1) / _COUNT
    angles, rings = np.pi * (3 - 5**0.5) * np.arange(_COUNT), np.sqrt(1 - heights**2)
    directions = np.column_stack([rings * np.cos(angles), rings * np.sin(angles), heights])
    sums, weights = np.zeros((_COUNT, 3)), np.zeros((_COUNT, 1))
    for photo in (photo.shrunk_to(16) for photo in photos):
        camera = photo.camera
        pixels = camera.pixel_centres()
        rays = camera.unproject(pixels, np.ones(len(pixels))) - camera.position
        cosines = directions @ (rays / np.linalg.norm(rays, axis=1, keepdims=True)).T
        nearness = np.exp((cosines - 1) / _BLUR**2) + 1e-3
        sums += nearness @ photo.image.flatten(1).T.numpy()
        weights += nearness.sum(axis=1, keepdims=True)
    centre = np.median(points, axis=0)
    cameras = np.linalg.norm([photo.camera.position - centre for photo in photos], axis=1).max()
    radius = _DISTANCE * max(cameras, np.percentile(np.linalg.norm(points - centre, axis=1), 90))
    shell, degree = centre + radius * directions, config.splats.sh_degree
    return splats_from_points(shell, sums / weights, sh_degree=degree, opacity=0.99, scale=0.75).to(device)


def backdrop_pixels(backdrop: Splats | None, camera: Camera) -> UInt8[Tensor, "3 h w"] | None:
    """It is behind everything, so it can be drawn once and then serve as a background."""
    return None if backdrop is None else to_bytes(render(backdrop, camera, depth=False).color)


def joined(splats: Splats, backdrop: Splats | None) -> Splats:
    """A copy of the splats, followed by the backdrop's."""
    if backdrop is None:
        return splats.copy()
    return Splats(*map(torch.cat, zip(splats.tensors().values(), backdrop.tensors().values(), strict=True)))
