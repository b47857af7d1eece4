"""`had-studio compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from had_app.cli.options import Settings, parse_settings, ready_device
from had_app.errors import UserError
from had_app.presets import changed
from had_app.resources import PRESETS

_TRAIN_VIEWS = 9


@dataclass(frozen=True, kw_only=True)
class Compare(Settings):
    """Train and evaluate scenes under several settings, and write the tables as Markdown and CSV.

    Repeat an interrupted call to continue it. Under torchrun the processes share the work.
    --train-views is 9 unless it is given.
    """

    scenes: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Scene folders."""
    out: Path = tyro.MISSING
    """Folder for the runs and the tables."""
    tables: str = "prior"
    """prior (with and without), same-time (in equal time), views (3 to 24 photos), paper, or a TOML file."""
    only: tuple[str, ...] = ()
    """Make just these of the file's tables."""
    seeds: tuple[int, ...] = ()
    """Repeat each run with these seeds."""
    lpips: Literal["vgg", "alex", "none"] = "vgg"
    """The network of LPIPS. The paper reports alex."""


def compare(program: str, arguments: list[str]) -> None:
    options = parse_settings(Compare, program, arguments)
    if not options.scenes:
        raise UserError("Name at least one scene folder.")

    from had_app import ranks
    from had_app.scene.load import read_capture
    from had_app.training.compare import Comparison, read_rows
    from had_app.training.lpips import Lpips

    base = changed(options.config, train_views=options.config.train_views or _TRAIN_VIEWS)
    bundled = {path.stem: path for path in (PRESETS / "tables").glob("*.toml")}
    rows = read_rows(bundled.get(options.tables, Path(options.tables)), base, options.only)
    for scene in options.scenes:  # Better to hear of a mistyped name now than in some hours.
        read_capture(scene, base.data.photo_folder)
    device, network = ready_device(base.device), None if options.lpips == "none" else options.lpips
    lpips = Lpips(network).to(device) if network else None
    comparison = Comparison(options.out, options.scenes, rows, options.seeds or (base.seed,), network)
    jobs = ranks.my_share(comparison.jobs())
    for number, (scene, config) in enumerate(jobs, start=1):
        print(f"Run {number} of {len(jobs)}: {comparison.run_for(scene, config).folder}", flush=True)
        comparison.complete(scene, config, device, lpips)
        comparison.write_tables()
    print(comparison.write_tables())
