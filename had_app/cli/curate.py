"""`had-studio curate`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import tyro

from had_app.cli.options import Settings, parse_settings, ready_device
from had_app.errors import UserError
from had_app.presets import changed


@dataclass(frozen=True, kw_only=True)
class Curate(Settings):
    """Make training pairs: fit splats to a few photos of each scene, and render where the others were taken.

    With a --prior, each pair also holds its candidates, which the LVSM scorer trains on. Repeat an
    interrupted call to continue it. Under torchrun the processes share the work.
    """

    scenes: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Scene folders."""
    out: Path = tyro.MISSING
    """Folder for the pairs."""
    counts: tuple[int, ...] = (7, 11)
    """One fit is made with each of these numbers of photos, unless --train-views gives one."""
    stages: tuple[float, ...] = (0.3, 1.0)
    """Shares of the fit at which pairs are taken."""
    views: int = 12
    """Most pairs from one stage."""


def curate(program: str, arguments: list[str]) -> None:
    options = parse_settings(Curate, program, arguments, prior="none")
    if not (options.scenes and options.stages and all(0 < stage <= 1 for stage in options.stages)):
        raise UserError("Name at least one scene, and give --stages as shares above 0 and up to 1.")

    from had_app import ranks
    from had_app.learning.curate import curate
    from had_app.learning.pairs import write_pairs
    from had_app.priors.interface import build_prior
    from had_app.scene.load import open_scene

    device = ready_device(options.config.device)
    prior = build_prior(options.config, device)
    counts = (options.config.train_views,) if options.config.train_views else options.counts
    for folder, count in ranks.my_share([(folder, count) for folder in options.scenes for count in counts]):
        config = changed(options.config, train_views=count)
        scene = open_scene(folder, config)
        recipe = hashlib.sha256(repr((scene.fingerprint, config, options.stages, options.views)).encode())
        path = options.out / f"{scene.path.name}-{count}-{recipe.hexdigest()[:8]}.npz"
        if path.exists():
            print(f"{path}: already there")
            continue
        pairs = curate(scene, config, device, options.stages, options.views, prior)
        write_pairs(path, pairs)
        print(f"{path}: {len(pairs)} pairs", flush=True)
