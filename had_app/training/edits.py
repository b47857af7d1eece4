"""Edits to the result. They hide splats and never destroy them.

A hidden splat goes on explaining its part of the photos, so further training does not grow it back or smear
its neighbours, and any edit can be undone at any time. Splats that split from a hidden one are hidden too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, TypeVar

import msgspec
import numpy as np
import torch
from jaxtyping import Bool, Float
from msgspec import Meta
from torch import Tensor

from had_app.config import Share
from had_app.errors import UserError
from had_app.raster.render import render
from had_app.scene.camera import Camera, up_direction
from had_app.splats.splats import Splats, project_centres, rotate

Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Vector = tuple[Number, Number, Number]

FARTHEST = 1e12
_PATCH, _FLATNESS = 24, 0.01


class _Edit(msgspec.Struct, frozen=True, tag=True):
    """Places are in the working frame."""


class Crop(_Edit, frozen=True):
    """Keep what lies in a box. It replaces any earlier crop."""

    centre: Vector
    wxyz: tuple[Number, Number, Number, Number]
    size: Vector

    def contains(self, splats: Splats) -> Bool[Tensor, " n"]:
        centre, size, wxyz = (splats.means.new_tensor([each]) for each in (self.centre, self.size, self.wxyz))
        back = torch.nn.functional.normalize(wxyz * wxyz.new_tensor([1, -1, -1, -1]))
        return (rotate(back, splats.means - centre).abs() <= size / 2).all(dim=1)


class Uncrop(_Edit, frozen=True):
    pass


class Erase(_Edit, frozen=True):
    """Remove the splats whose centres a camera sees in a rectangle, given in shares of its picture."""

    camera: Camera
    corner: tuple[Number, Number]
    opposite: tuple[Number, Number]
    depth: Number = FARTHEST
    """Only those nearer than this."""

    def contains(self, splats: Splats) -> Bool[Tensor, " n"]:
        pixels, depths, inside = project_centres(splats, self.camera)
        places = pixels / pixels.new_tensor([self.camera.width, self.camera.height])
        within = (places >= pixels.new_tensor(self.corner)) & (places <= pixels.new_tensor(self.opposite))
        return inside & within.all(dim=1) & (depths < self.depth)


class RemoveFloaters(_Edit, frozen=True):
    pass


class RemoveGenerated(_Edit, frozen=True):
    share: Share = 0.5
    """Remove splats that have more than this share of their supervision from generated pixels."""


class SetUpright(_Edit, frozen=True):
    up: Vector


Removal = Erase | RemoveFloaters | RemoveGenerated
Edit = Crop | Uncrop | SetUpright | Removal
Kind = TypeVar("Kind", Crop, SetUpright)


def in_force(edits: Sequence[Edit], kind: type[Kind]) -> Kind | None:
    """The crop or the up direction that these edits leave."""
    for edit in reversed(edits):
        if isinstance(edit, kind):
            return edit
        if kind is Crop and isinstance(edit, Uncrop):
            break
    return None


def up_of(edits: Sequence[Edit], cameras: Sequence[Camera]) -> Float[np.ndarray, "3"]:
    """As the user set it, or else as the photos suggest."""
    upright = in_force(edits, SetUpright)
    return np.divide(upright.up, np.linalg.norm(upright.up)) if upright else up_direction(cameras)


def surface_normal(splats: Splats, camera: Camera) -> Float[np.ndarray, "3"]:
    """Of the flat surface in the middle third of the camera's picture, on the camera's side."""
    focal = camera.fy / camera.height * 3 * _PATCH
    patch = replace(camera, fx=focal, fy=focal, cx=_PATCH / 2, cy=_PATCH / 2, width=_PATCH, height=_PATCH)
    depths = render(splats, patch).depth.flatten().cpu().numpy()
    points = patch.unproject(patch.pixel_centres(), depths)[depths > 0]
    if len(points) < _PATCH**2 / 2:
        raise UserError("There is no surface in the middle of the view. Aim at the floor or a table.")
    # The plane through three of the points that most others are near, so that things on it do not tilt it.
    a, b, c = np.random.default_rng(0).choice(points, (3, 200))
    normals = np.cross(b - a, c - a)
    gaps = np.abs(points @ normals.T - (a * normals).sum(axis=1)) / np.linalg.norm(normals, axis=1).clip(
        1e-12
    )
    best = np.where(normals.any(axis=1), np.median(gaps, axis=0), np.inf).argmin()
    if np.median(gaps[:, best]) > _FLATNESS * np.median(depths):
        raise UserError("The middle of the view is not flat. Aim at a clear part of the floor or a table.")
    flat = points[gaps[:, best] <= np.median(gaps[:, best])]
    normal = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)[2][2]
    return normal if normal @ (camera.position - flat[0]) > 0 else -normal
