"""`had-studio eval`, `export` and `render`: what is done with a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from had_app.cli.options import ready_device, require_new_folder
from had_app.config import Config, DeviceName
from had_app.errors import UserError
from had_app.exports.formats import Format, format_of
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
    """Render a run along a camera path."""

    to: Path
    """A new .mp4 file, or a new folder for numbered PNGs."""
    path: Literal["auto", "keyframes", "orbit", "tour"] = "auto"
    """tour visits every photo. auto takes the studio's keyframes if there are any, and else the orbit."""
    side: int | None = None
    """The frames' longer side in pixels. By default, twice the training size."""
    frames: int = 150
    """Length of the path."""
    fps: int = 30
    """Frames a second."""


@dataclass(frozen=True)
class ExportOptions:
    """Write a run's splats, with its edits."""

    run: tyro.conf.Positional[Path]
    """The run's folder. It may still be training."""
    to: Path
    """The file to write: .ply, .compressed.ply, .splat, .spz, .sog, .glb, .html, .cameras.glb or .zip."""
    format: Format | None = None
    """By default, the suffix of --to decides."""
    upright: tyro.conf.DisallowNone[bool | None] = None
    """Level, centre and rescale the scene. By default it keeps the input's coordinates, unless it was set
    upright in the studio."""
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
    if options.side is not None and not 16 <= options.side <= 8192:
        raise UserError("--side must be from 16 to 8192.")
    require_new_folder(options.to)

    from rich.progress import track

    from had_app.training.paths import plan_path
    from had_app.training.run import Run
    from had_app.training.video import write_frames

    run = Run(options.run)
    scene, record = run.scene() if options.repair else run.absent_scene(), run.record()
    draw = run.drawing(scene, ready_device(options.device), options.repair_settings(run.config()))
    side = options.side or (1 if options.repair else 2) * scene.max_side
    cameras = plan_path(options.path, scene.cameras, record.keyframes, record.edits, options.frames, side)
    write_frames(map(draw, track(cameras, "Rendering", transient=True)), options.to, options.fps)
    print(f"Wrote {options.to}")


def export(program: str, arguments: list[str]) -> None:
    options = tyro.cli(ExportOptions, prog=program, args=arguments)
    format = options.format or format_of(options.to)

    from had_app.exports.export import Export
    from had_app.training.run import Run

    run = Run(options.run)
    to = run.free_path(options.to, options.overwrite)
    moment = Export.of_run(run, format, options.upright)
    moment.write(to, format)
    print(f"Wrote {options.to}{', upright' if moment.is_upright else ''}")
    if note := moment.note(format):
        print(f"Note: {note}")
