"""Making pairs: fit splats to a few of a scene's photos, and render where the others were taken."""

from collections.abc import Sequence

import numpy as np
import torch

from had_app.config import Config
from had_app.learning.pairs import Pair
from had_app.multiview.query import Queries
from had_app.scene.load import Scene
from had_app.scene.photos import load_photo
from had_app.threads import torch_threads
from had_app.training.fit import Fit, Target

_MIN_COVERAGE = 0.5
"""Novel poses lie near the photos, so views that the splats barely cover would teach the wrong task."""


def curate(
    scene: Scene, config: Config, device: torch.device, stages: Sequence[float], views: int
) -> list[Pair]:
    """Up to `views` pairs at each of `stages`, which are shares of the fit."""
    photos = [photo.to(device) for photo in scene.photos]
    targets = [Target(photo.camera, photo.pixels) for photo in photos]
    fit, random = Fit.start(scene, config, device), np.random.default_rng(config.seed)
    pairs: list[Pair] = []
    with torch_threads(1):
        for stage in sorted(stages):
            while fit.step < stage * config.steps:
                fit.advance(targets)
            queries, full = Queries(fit.splats, photos), len(pairs) + views
            for index in random.permutation(len(scene.unused)):
                truth = load_photo(scene.unused[index], scene.max_side)
                query = queries.at(truth.camera)
                if query.alpha.mean() >= _MIN_COVERAGE:
                    pairs.append(Pair(query, truth.pixels.to(device)))
                if len(pairs) == full:
                    break
    return pairs
