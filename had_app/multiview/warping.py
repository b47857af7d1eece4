"""Finding one view's pixels in another, through their depth."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import grid_sample

from had_app.scene.camera import Camera


class Found(NamedTuple):
    layers: Float[Tensor, "c h w"]
    covered: Bool[Tensor, "h w"]
    """Whether the point is in the source's frame."""
    depth: Float[Tensor, "h w"]
    """The point's z in the source's camera."""
    angle: Float[Tensor, "h w"]
    """Between the two lines of sight, roughly in radians."""


def look_up(
    camera: Camera, depth: Float[Tensor, "h w"], source: Camera, layers: Float[Tensor, "c sh sw"]
) -> Found:
    """What the source's `layers` hold where each of `camera`'s pixels lands."""
    source_from_novel = source.camera_from_world @ camera.world_from_camera
    rays = pixel_rays(camera, source_from_novel[:3, :3], depth.device)
    points = rays * depth + depth.new_tensor(source_from_novel[:3, 3])[:, None, None]
    z = points[2].clamp_min(1e-4)
    u = (points[0] / z * source.fx + source.cx) * (2 / source.width) - 1
    v = (points[1] / z * source.fy + source.cy) * (2 / source.height) - 1
    grid = torch.stack([u, v], -1)[None]
    cosine = (rays * points).sum(0) * (rays.square().sum(0) * points.square().sum(0) + 1e-12).rsqrt()
    return Found(
        grid_sample(layers[None], grid, padding_mode="border", align_corners=False)[0],
        (points[2] > 1e-4) & (u.abs() < 1) & (v.abs() < 1),
        z,
        (2 - 2 * cosine).clamp_min(0).sqrt(),
    )


def pixel_rays(
    camera: Camera, rotation: Float[np.ndarray, "3 3"], device: torch.device
) -> Float[Tensor, "3 h w"]:
    """The ray through each pixel's centre, with a camera z of 1, turned by `rotation`."""
    x = (torch.arange(camera.width, device=device) + 0.5 - camera.cx) / camera.fx
    y = (torch.arange(camera.height, device=device) + 0.5 - camera.cy) / camera.fy
    right, down, forward = x.new_tensor(rotation)[..., None, None].unbind(1)
    return right * x + down * y[:, None] + forward
