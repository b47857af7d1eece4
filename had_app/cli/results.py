"""`had-studio eval`, `export` and `render`: what is done with a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from had_app.cli.options import ready_device, require_new_folder
from had_app.config import Config, DeviceName
from had_app.errors import UserError
from had_app.presets import changed


@dataclass(frozen=True)
class _Pictures:
    run: tyro.conf.Positional[Path]
    """The run's folder."""
    device: DeviceName = "auto"
    """Where to render."""
    repair: bool = False
    """Pass each render through the prior, as the paper's "+" rows do."""
    prior: str | None = None
    """The prior for --repair. By default, the run's."""

    def repair_settings(self, config: Config) -> Config | None:
        return changed(config, prior=self.prior or config.prior) if self.repair else None


@dataclass(frozen=True)
class Eval(_Pictures):
    """PSNR, SSIM and LPIPS of a run's splats.ply on its held-out photos."""

    lpips: Literal["vgg", "alex", "none"] = "vgg"
    """vgg is fetched on first use (0.55 GB). alex, which the paper reports, needs `download alexnet`."""


@dataclass(frozen=True, kw_only=True)
class Render(_Pictures):
    """Render a run along a path through its training cameras."""

    to: Path
    """A new .mp4 file, or a new folder for numbered PNGs."""
    frames: int = 150
    """Length of the path."""
    fps: int = 30
    """Frames a second."""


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

    from had_app.training.lpips import Lpips
    from had_app.training.run import Run

    run, device, lpips = Run(options.run), ready_device(options.device), None
    scene = run.test_scene()
    if options.lpips != "none":
        try:
            lpips = Lpips(options.lpips).to(device)
        except UserError as error:
            print(f"Note: LPIPS is left out. {error}")
    evaluation = run.evaluate(scene, device, lpips=lpips, repair=options.repair_settings(run.config()))
    rows = [*evaluation.photos.items(), ("mean", evaluation.mean)]
    width = max(len(name) for name, _ in rows)
    print(f"{'':{width}}  PSNR dB   SSIM  {lpips.label if lpips else ''}".rstrip())
    for name, quality in rows:
        distance = "" if quality.lpips is None else f"  {quality.lpips:9.3f}"
        print(f"{name:{width}}  {quality.psnr:7.2f}  {quality.ssim:5.3f}{distance}")


def render(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Render, prog=program, args=arguments)
    if options.to.suffix.lower() not in ("", ".mp4") or min(options.frames, options.fps) < 1:
        raise UserError("--to must end in .mp4 or have no suffix, and --frames and --fps must be positive.")
    require_new_folder(options.to)

    from rich.progress import track

    from had_app.scene.photos import to_bytes, to_image
    from had_app.training.run import Run
    from had_app.training.tour import tour
    from had_app.training.video import write_frames

    run = Run(options.run)
    scene = run.scene()
    draw = run.drawing(scene, ready_device(options.device), options.repair_settings(run.config()))
    path = track(tour([photo.camera for photo in scene.photos], options.frames), "Rendering", transient=True)
    write_frames((to_image(to_bytes(draw(camera))) for camera in path), options.to, options.fps)
    print(f"Wrote {options.to}")


def export(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Export, prog=program, args=arguments)
    if options.format is None and options.to.suffix.lower() != ".ply":
        raise UserError(f"Cannot tell the format of {options.to}. End it in .ply, or pass --format ply.")
    if options.to.exists() and not options.overwrite:
        raise UserError(f"{options.to} already exists. Choose another name, or pass --overwrite.")

    from had_app.training.run import Run

    Run(options.run).export(options.to)
    print(f"Wrote {options.to}")
