"""What each splat rests on: photos, generated pixels, or nothing."""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import max_pool2d

from had_app.config import LossConfig
from had_app.raster.render import render
from had_app.raster.weights import contributions
from had_app.scene.camera import usual_gap
from had_app.scene.photos import Photo, resized
from had_app.splats.splats import Splats, project_centres
from had_app.training.fit import Target
from had_app.training.schedule import novel_share

_SIDE = 200
_CLEARANCE = 0.75
"""A splat at less than this share of the depth of what surrounds it hangs in the air."""
_ISOLATION = 5.0


def generated_shares(
    splats: Splats, photos: Sequence[Photo], novel: Sequence[Target], loss: LossConfig
) -> Float[Tensor, " n"]:
    """How much of each splat's supervision comes from generated pixels. NaN where it has none at all.

    That is the part of each picture which the splat paints, times the weight that training gives the picture.
    """
    gap = usual_gap([photo.camera for photo in photos])
    share = 0.5 if loss.pairing == "sum" else novel_share(loss, len(novel), len(photos), gap)
    real = (1 - share) * loss.photo_weight * _mean_contribution(splats, [Target.of(p) for p in photos])
    generated = share * loss.novel_weight * _mean_contribution(splats, novel)
    return generated / (generated + real)


def _mean_contribution(splats: Splats, targets: Sequence[Target]) -> Float[Tensor, " n"]:
    total = torch.zeros_like(splats.opacity_logits)
    for target in targets:
        camera = target.camera.shrunk_to(_SIDE)
        keep = (
            None if target.keep is None else resized(target.keep[None, None], camera)[0, 0].to(splats.device)
        )
        total += contributions(splats, camera, keep) / len(targets)
    return total


def floaters(splats: Splats, photos: Sequence[Photo]) -> Bool[Tensor, " n"]:
    """Splats that most photos see straight through, and small ones far from all others."""
    framed, passed = (torch.zeros_like(splats.opacity_logits) for _ in range(2))
    nearest = torch.full_like(framed, torch.inf)
    for camera in (photo.camera.shrunk_to(_SIDE) for photo in photos):
        picture = render(splats, camera)
        # The nearest solid depth close by, so that a thing's edge is not taken to hang before the wall.
        surface = -max_pool2d(-(picture.depth * (picture.alpha > 0.5))[None], 3, stride=1, padding=1)[0]
        pixels, depths, inside = project_centres(splats, camera)
        columns, rows = pixels[inside].long().T
        framed += inside
        passed[inside] += depths[inside] < _CLEARANCE * surface[rows, columns]
        nearest = nearest.minimum((splats.means - depths.new_tensor(camera.position)).norm(dim=1))
    centres = splats.means.nan_to_num(0, 0, 0).cpu().numpy()
    gaps = framed.new_tensor(KDTree(centres).query(centres, k=[min(6, len(centres))], workers=-1)[0][:, 0])
    usual = (gaps / nearest).nanmedian() * nearest
    return (2 * passed > framed) | (gaps > _ISOLATION * usual.maximum(splats.log_scales.amax(dim=1).exp()))
