"""The networks' inputs: photos carried into the novel view through the splats' depth.

Colours are centred on zero. Every other channel is a ratio, so none depends on the scene's units.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from had_app.multiview.query import CONTEXT, Query, Reference
from had_app.scene.camera import Camera

RENDER_CHANNELS = 5
WARP_CHANNELS = 6


def gather(query: Query, references: Sequence[Reference]) -> Float[Tensor, "5+6*references h w"]:
    """The render's channels, then each reference's. Each group starts with its colour."""
    return torch.cat([_describe_render(query), *(warp(query, reference) for reference in references)])


def gather_context(query: Query) -> Float[Tensor, "23 h w"]:
    """With the three nearest photos. If there are only two, the farther is repeated."""
    return gather(query, (query.references + query.references[-1:] * CONTEXT)[:CONTEXT])


def color_starts(references: int) -> list[int]:
    return [0, *(RENDER_CHANNELS + index * WARP_CHANNELS for index in range(references))]


def one_reference_each(evidence: Float[Tensor, "b 5+6*k h w"]) -> Float[Tensor, "b k 11 h w"]:
    warps = evidence[:, RENDER_CHANNELS:].split(WARP_CHANNELS, dim=1)
    return torch.stack([torch.cat([evidence[:, :RENDER_CHANNELS], one], dim=1) for one in warps], dim=1)


def _describe_render(query: Query) -> Float[Tensor, "5 h w"]:
    """Colour, alpha, and how sharply the depth changes."""
    log_depth = pad(query.depth.clamp_min(1e-4).log()[None], (1, 1, 1, 1), mode="replicate")[0]
    steps = (log_depth[2:, 1:-1] - log_depth[:-2, 1:-1]).hypot(log_depth[1:-1, 2:] - log_depth[1:-1, :-2])
    return torch.cat([2 * query.color - 1, torch.stack([2 * query.alpha - 1, (20 * steps).tanh()])])


def warp(query: Query, reference: Reference) -> Float[Tensor, "6 h w"]:
    """The photo as seen from the novel pose, then: whether it covers the pixel, how far the point lies behind
    the surface that the photo sees, and the angle between the two lines of sight.

    Where the photo has nothing, the colour is the render's.
    """
    camera, source, depth = query.camera, reference.photo.camera, query.depth
    source_from_novel = source.camera_from_world @ camera.world_from_camera
    rays = pixel_rays(camera, source_from_novel[:3, :3], depth.device)
    points = rays * depth + depth.new_tensor(source_from_novel[:3, 3])[:, None, None]
    z = points[2].clamp_min(1e-4)
    u = (points[0] / z * source.fx + source.cx) * (2 / source.width) - 1
    v = (points[1] / z * source.fy + source.cy) * (2 / source.height) - 1
    covered = (points[2] > 1e-4) & (u.abs() < 1) & (v.abs() < 1)

    layers = torch.cat([reference.photo.image, reference.depth[None]])
    seen = grid_sample(
        layers[None], torch.stack([u, v], -1)[None], padding_mode="border", align_corners=False
    )[0]
    behind = (8 * (z / seen[3].clamp_min(1e-4)).log()).tanh()
    cosine = (rays * points).sum(0) * (rays.square().sum(0) * points.square().sum(0) + 1e-12).rsqrt()
    angle = (2 - 2 * cosine).clamp_min(0).sqrt()
    color = torch.where(covered, seen[:3], query.color)
    return torch.cat([2 * color - 1, torch.stack([torch.ones_like(z), behind, 2 * angle]) * covered])


def pixel_rays(
    camera: Camera, rotation: Float[np.ndarray, "3 3"], device: torch.device
) -> Float[Tensor, "3 h w"]:
    """The ray through each pixel's centre, with a camera z of 1, turned by `rotation`."""
    x = (torch.arange(camera.width, device=device) + 0.5 - camera.cx) / camera.fx
    y = (torch.arange(camera.height, device=device) + 0.5 - camera.cy) / camera.fy
    right, down, forward = x.new_tensor(rotation)[..., None, None].unbind(1)
    return right * x + down * y[:, None] + forward
