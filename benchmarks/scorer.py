"""How well the built-in scorer knows errors, at the held-out poses of finished runs.

python -m benchmarks.scorer RUN...
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import grid_sample

from had_app.priors.builtin import BuiltinPrior
from had_app.scene.develop import load_photo
from had_app.scene.photos import from_bytes, to_bytes
from had_app.scene.points import spread_over
from had_app.scorers.builtin import BuiltinScorer
from had_app.training.novel import fuse
from had_app.training.run import Run

POSES = 8
COLUMNS = ("Score MAE", "Best constant", "Render dB", "Nearest dB", "Fused dB", "AUROC swirl", "AUROC invert")


def unfamiliar(picture: Float[Tensor, "3 h w"], seed: int) -> Iterator[tuple[Tensor, Bool[Tensor, "h w"]]]:
    """A swirled disc, and one with its colours inverted about their mean. Training plants neither."""
    height, width = picture.shape[1:]
    centre = torch.tensor(np.random.default_rng(seed).uniform(0.25, 0.75, 2) * (width, height)).float()
    places = torch.complex(torch.arange(width) - centre[0], torch.arange(height)[:, None] - centre[1] + 0.0)
    inside = places.abs() < (radius := min(height, width) / 6)
    turned = torch.view_as_real(places * torch.exp(1j * (1 + 2 * (1 - places.abs() / radius)))) + centre
    grid = 2 * (turned + 0.5) / torch.tensor([width, height]) - 1
    swirled = grid_sample(picture[None], grid[None], align_corners=False)[0]
    inverted = (2 * picture[:, inside].mean(dim=1)[:, None, None] - picture).clamp(0, 1)
    return ((torch.where(inside, fake, picture), inside) for fake in (swirled, inverted))


@torch.no_grad()
def measure(run: Run) -> list[float]:
    cpu, scene = torch.device("cpu"), run.test_scene()
    queries = run.state(cpu, views=False).queries(scene.photos)
    prior = BuiltinPrior(cpu)
    scorer = BuiltinScorer(cpu)
    all_scores, all_errors, rows = [], [], []
    for seed, shot in enumerate(spread_over(scene.held_out, POSES)):
        photo = load_photo(shot, scene.max_side)
        query = queries.at(photo.camera)
        candidates = prior.repair(query, query.references)
        all_scores.append((scores := scorer.score(query, candidates)).flatten())
        all_errors.append((candidates - photo.image).abs().mean(dim=1).flatten())
        fused = from_bytes(fuse(to_bytes(candidates), scores, run.config().mask).pixels)
        row = [
            -10 * (each - photo.image).square().mean().log10().item()
            for each in (query.color, candidates[0], fused)
        ]
        for fake, inside in unfamiliar(candidates[0], seed):
            found = scorer.score(query, fake[None])[0]
            planted, rest = found[inside][::3], found[~inside][::7]
            row.append(mannwhitneyu(planted, rest).statistic / (len(planted) * len(rest)))
        rows.append(row)
    errors = torch.cat(all_errors)
    misses = (
        (torch.cat(all_scores) - errors).abs().mean().item(),
        (errors - errors.median()).abs().mean().item(),
    )
    return [*misses, *np.mean(rows, axis=0)]


if __name__ == "__main__":
    print(f"{'':24}", *(f"{name:>13}" for name in COLUMNS))
    results = []
    for folder in map(Path, sys.argv[1:]):
        results.append(measure(Run(folder)))
        print(f"{folder.name[:24]:24}", *(f"{value:13.4f}" for value in results[-1]), flush=True)
    print(f"{'mean':24}", *(f"{value:13.4f}" for value in np.mean(results, axis=0)))
