"""The splats that training starts from."""

from pathlib import Path

import numpy as np
import torch

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.seeding import seed_points
from had_app.raster.render import render
from had_app.scene.load import Scene
from had_app.scene.points import spread_over
from had_app.splats.ply import read_ply
from had_app.splats.splats import Splats, splats_from_points

_MIN_LIKENESS = 0.25
"""The correlation between renders and photos. Even a badly broken scene has more, if it is the right one."""


def first_splats(scene: Scene, config: Config, budget: int, *, stereo: bool) -> Splats:
    settings = config.splats
    if config.init:
        return _given(Path(config.init), scene, settings.sh_degree)
    points, colors = seed_points(scene, int(settings.stereo * config.max_splats) if stereo else 0)
    rows = np.sort(np.random.default_rng(config.seed).permutation(len(points))[:budget])
    looks = {"opacity": settings.first_opacity, "scale": settings.first_scale}
    return splats_from_points(points[rows], colors[rows], sh_degree=settings.sh_degree, **looks)


def _given(path: Path, scene: Scene, sh_degree: int) -> Splats:
    splats = read_ply(path, scene.frame).finite().trimmed()
    likeness = []
    for photo in (photo.shrunk_to(48) for photo in spread_over(scene.photos, 6)):
        pictures = torch.stack([render(splats, photo.camera, depth=False).color.clamp(0, 1), photo.image])
        centred = pictures - pictures.mean(dim=(2, 3), keepdim=True)
        likeness.append(torch.cosine_similarity(centred[0].flatten(), centred[1].flatten(), dim=0))
    if torch.stack(likeness).mean() < _MIN_LIKENESS:
        raise UserError(
            f"From the cameras of {scene.path}, the splats in {path} do not look like the photos. Export "
            "them in the scene's own coordinates, without re-centring, scaling or turning them."
        )
    return splats.with_degree(max(sh_degree, splats.sh_degree))
