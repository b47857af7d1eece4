"""`had-studio eval` and `had-studio export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from had_app.config import DeviceName
from had_app.errors import UserError


@dataclass(frozen=True)
class Eval:
    """PSNR and SSIM of a run's splats.ply on its held-out photos."""

    run: tyro.conf.Positional[Path]
    """The run's folder."""
    device: DeviceName = "auto"
    """Where to render."""


@dataclass(frozen=True)
class Export:
    """Write a run's splats, in the input's coordinates."""

    run: tyro.conf.Positional[Path]
    """The run's folder. It may still be training."""
    to: Path
    """The file to write."""
    format: Literal["ply"] | None = None
    """By default, the suffix of --to decides."""
    overwrite: bool = False
    """Replace the file if it exists."""


def evaluate(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Eval, prog=program, args=arguments)

    from had_app.devices import resolve_device
    from had_app.raster.render import check_backend
    from had_app.training.run import Run

    device = resolve_device(options.device)
    check_backend(device)
    evaluation = Run(options.run).evaluate(device)
    rows = [*evaluation.photos.items(), ("mean", evaluation.mean)]
    width = max(len(name) for name, _ in rows)
    print(f"{'':{width}}  PSNR dB   SSIM")
    for name, quality in rows:
        print(f"{name:{width}}  {quality.psnr:7.2f}  {quality.ssim:5.3f}")


def export(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Export, prog=program, args=arguments)
    if options.format is None and options.to.suffix.lower() != ".ply":
        raise UserError(f"Cannot tell the format of {options.to}. End it in .ply, or pass --format ply.")
    if options.to.exists() and not options.overwrite:
        raise UserError(f"{options.to} already exists. Choose another name, or pass --overwrite.")

    from had_app.training.run import Run

    Run(options.run).export(options.to)
    print(f"Wrote {options.to}")
