"""`had-studio curate`, `train-prior` and `train-scorer`."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tyro

from had_app.config import DeviceName
from had_app.errors import UserError
from had_app.presets import changed, load_preset
from had_app.resources import WEIGHTS

_LOG_LINES = 20


@dataclass(frozen=True)
class Curate:
    """Make training pairs: fit splats to a few photos of each scene, and render where the others were taken.

    Files that are already in --out are kept, so an interrupted call can be repeated.
    """

    scenes: tyro.conf.Positional[tuple[Path, ...]]
    """Scene folders."""
    out: Path
    """Folder for the pairs."""
    train_views: tuple[int, ...] = (6, 9)
    """One fit is made with each of these numbers of photos."""
    steps: int = 1200
    """Steps of each fit."""
    stages: tuple[float, ...] = (0.4, 1.0)
    """Shares of the fit at which pairs are taken."""
    views: int = 12
    """Most pairs from one stage."""
    max_side: int = 400
    """Longest side of the pictures."""
    max_splats: int = 30_000
    """Most splats in a fit."""
    seed: int = 0
    """Seed of the fits and of the choice of views."""
    device: DeviceName = "auto"
    """Where to fit."""


@dataclass(frozen=True)
class TrainPrior:
    """Train the built-in prior. Repeat an interrupted call to continue it."""

    pairs: tyro.conf.Positional[Path]
    """The folder that `curate` filled."""
    out: Path
    """The safetensors file to write."""
    steps: int = 5000
    """Number of training steps."""
    batch: int = 8
    """Crops in a step."""
    crop: int = 96
    """Side of a crop, in pixels."""
    rate: float = 1.5e-3
    """Highest learning rate."""
    seed: int = 0
    """Seed of the first weights and the crops."""
    device: DeviceName = "auto"
    """Where to train."""


@dataclass(frozen=True)
class TrainScorer(TrainPrior):
    """Train the built-in scorer on a prior's candidates. Repeat an interrupted call to continue it."""

    steps: int = 3000
    """Number of training steps."""
    batch: int = 4
    """Crops in a step. Each gives three candidates."""
    prior: Path = WEIGHTS / "prior.safetensors"
    """Weights of the prior that makes the candidates."""


def curate(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Curate, prog=program, args=arguments)
    if not (options.scenes and options.stages and all(0 < stage <= 1 for stage in options.stages)):
        raise UserError("Name at least one scene, and give --stages as shares above 0 and up to 1.")

    from had_app.devices import resolve_device
    from had_app.learning.curate import curate
    from had_app.learning.pairs import write_pairs
    from had_app.scene.load import load_scene

    device = resolve_device(options.device)
    settings = {name: getattr(options, name) for name in ("steps", "max_side", "max_splats", "seed")}
    for folder in options.scenes:
        for count in options.train_views:
            config = changed(load_preset("cpu"), train_views=count, **settings)
            scene = load_scene(folder, max_side=config.max_side, train_views=count)
            recipe = repr((scene.fingerprint(), config, options.stages, options.views))
            path = (
                options.out
                / f"{scene.folder.name}-{count}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}.npz"
            )
            if path.exists():
                print(f"{path}: already there")
                continue
            pairs = curate(scene, config, device, options.stages, options.views)
            write_pairs(path, pairs)
            print(f"{path}: {len(pairs)} pairs", flush=True)


def train_prior(program: str, arguments: list[str]) -> None:
    options = tyro.cli(TrainPrior, prog=program, args=arguments)

    from had_app.learning.objectives import prior_loss
    from had_app.priors.builtin import PriorNetwork

    _train(options, PriorNetwork, prior_loss)


def train_scorer(program: str, arguments: list[str]) -> None:
    options = tyro.cli(TrainScorer, prog=program, args=arguments)

    from had_app.devices import resolve_device
    from had_app.learning.objectives import scorer_loss
    from had_app.priors.builtin import PriorNetwork
    from had_app.scorers.builtin import ScorerNetwork

    prior = PriorNetwork.load(options.prior, resolve_device(options.device))
    _train(options, ScorerNetwork, partial(scorer_loss, prior))


def _train(options: TrainPrior, kind: Any, objective: Callable[..., Any]) -> None:
    import torch

    from had_app.devices import resolve_device
    from had_app.learning.batches import Batches
    from had_app.learning.loop import train_network

    if min(options.steps, options.batch) < 1 or options.crop < 16 or options.seed < 0 or not options.rate > 0:
        raise UserError(
            "--steps, --batch and --rate must be positive, --seed 0 or more, and --crop 16 or more."
        )
    if options.out.exists():
        raise UserError(f"{options.out} already exists. Remove it, or choose another --out.")
    device = resolve_device(options.device)
    batches = Batches(options.pairs, device)
    torch.manual_seed(options.seed)
    network, losses = kind().to(device), []
    for step, loss in train_network(
        network,
        lambda random: objective(network, batches.draw(random, options.batch, options.crop), random),
        options.out,
        steps=options.steps,
        rate=options.rate,
        seed=options.seed,
    ):
        losses.append(loss)
        if step % max(1, options.steps // _LOG_LINES) == 0:
            print(f"Step {step} of {options.steps}: loss {sum(losses) / len(losses):.4f}", flush=True)
            losses.clear()
    print(f"Wrote {options.out}")
