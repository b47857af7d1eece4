"""Making pairs: fit splats to a few of a scene's photos, and render where the others were taken."""

from collections.abc import Sequence

import numpy as np
import torch

from had_app.config import Config
from had_app.learning.pairs import Pair
from had_app.priors.interface import Prior
from had_app.scene.develop import load_photo
from had_app.scene.load import Scene
from had_app.scene.photos import to_bytes
from had_app.training.fit import Fit

_MIN_COVERAGE = 0.5
"""Novel poses lie near the photos, so views that the splats barely cover would teach the wrong task."""


def curate(
    scene: Scene,
    config: Config,
    device: torch.device,
    stages: Sequence[float],
    views: int,
    prior: Prior | None = None,
) -> list[Pair]:
    """Up to `views` pairs at each of `stages`, which are shares of the fit. A prior adds its candidates."""
    fit, random = Fit.start(scene, config, device), np.random.default_rng(config.seed)
    pairs: list[Pair] = []
    for stage in sorted(stages):
        fit.advance_to(round(stage * config.steps))
        queries, full = fit.queries(), len(pairs) + views
        for index in random.permutation(len(scene.unused)):
            if len(pairs) >= full:
                break
            truth = load_photo(scene.unused[index], scene.max_side)
            query = queries.at(truth.camera)
            if query.alpha.mean() >= _MIN_COVERAGE and truth.keep is None:
                candidates = to_bytes(prior.repair(query, query.references)) if prior else None
                pairs.append(Pair(query, truth.pixels.to(device), candidates))
    return pairs
