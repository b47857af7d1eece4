"""Cameras as LVSM reads them: normalised together, then one Plücker ray per pixel."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.warping import pixel_rays
from had_app.scene.camera import Camera

_SCENE_SCALE = 1.35


def normalised(cameras: Sequence[Camera]) -> list[Camera]:
    """In the frame of their mean pose, scaled so that the largest coordinate is 1 / 1.35."""
    _, down, forward = np.mean([camera.rotation for camera in cameras], axis=0).T
    right = np.cross(down, forward)
    if np.linalg.norm(right) < 1e-6:  # The cameras' axes cancel out, so any one of them will do.
        right, _, forward = cameras[-1].rotation.T
    axes = np.stack([right, np.cross(forward, right), forward])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    positions = np.array([camera.position for camera in cameras])
    positions = (positions - positions.mean(axis=0)) @ axes.T
    positions /= max(_SCENE_SCALE * np.abs(positions).max(), 1e-9)
    return [
        camera.posed(axes @ camera.rotation, place) for camera, place in zip(cameras, positions, strict=True)
    ]


def plucker(camera: Camera, device: torch.device) -> Float[Tensor, "6 h w"]:
    """Each ray's moment, then its unit direction."""
    directions = torch.nn.functional.normalize(pixel_rays(camera, camera.rotation, device), dim=0)
    origin = directions.new_tensor(camera.position)[:, None, None].expand_as(directions)
    return torch.cat([torch.linalg.cross(origin, directions, dim=0), directions])
