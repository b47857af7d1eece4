"""Arguments that several commands share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import tyro

from had_app.config import Config, DeviceName
from had_app.errors import UserError
from had_app.presets import changed, load_preset
from had_app.resources import DEMO_SCENE

if TYPE_CHECKING:
    import torch

    from had_app.isolation import Report
    from had_app.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Settings:
    preset: str | None = None
    """cpu, gpu, paper, official or a TOML file. By default it follows the device; cpu's values are shown."""
    config: Annotated[Config, tyro.conf.arg(name="")]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    path: tyro.conf.Positional[Path | None] = None
    """A scene, a folder of photos, a video, or a run to continue. By default, the demo."""
    out: Path | None = None
    """The run's folder. By default, a new one under ./runs/."""


Options = TypeVar("Options", bound=Settings)
RunKind = TypeVar("RunKind", bound=RunOptions)


def parse_settings(kind: type[Options], program: str, arguments: list[str], **usual: Any) -> Options:
    """Flags override the preset, and `usual` the preset's values. The flags also choose the preset, so they
    are parsed twice."""
    first = _parse(kind, program, arguments, changed(load_preset("cpu"), **usual))
    return _parse(kind, program, arguments, changed(_preset(first), **usual))


def parse_run(kind: type[RunKind], program: str, arguments: list[str]) -> RunKind:
    """The same, but a run that is being continued brings its own settings. `path` and `out` are filled in."""
    first = _parse(kind, program, arguments, load_preset("cpu"))

    from had_app.training.run import Run

    path = first.path or DEMO_SCENE
    if Run(path).exists():
        if first.out is not None and first.out.resolve() != path.resolve():
            raise UserError(f"{path} is a run, and continues in place. Drop --out, or copy the folder first.")
        run, path = Run(path), Run(path).scene_path()
    else:
        run = Run(first.out) if first.out else Run.new(path)
    base = run.config() if run.exists() and first.preset is None else _preset(first)
    options = _parse(kind, program, arguments, base)
    init = options.config.init and str(Path(options.config.init).resolve())
    return replace(options, path=path, out=run.folder, config=replace(options.config, init=init))


def _parse(kind: type[Options], program: str, arguments: list[str], base: Config) -> Options:
    options = tyro.cli(kind, prog=program, args=arguments, default=kind(config=base))
    return replace(options, config=changed(options.config))


def _preset(options: Settings) -> Config:
    from had_app.devices import usual_preset

    by_device = usual_preset(options.config.device)
    return load_preset(options.preset or by_device, base=by_device)


def ready_device(name: DeviceName) -> "torch.device":
    """The device, once its rasteriser is known to work."""
    from had_app.devices import resolve_device
    from had_app.raster.render import check_backend

    check_backend(device := resolve_device(name))
    return device


def require_new_folder(path: Path) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already exists, and nothing in it is replaced. Choose another --to.")


def build_trainer(options: RunOptions, report: "Report", *, may_lack_scene: bool = False) -> "Trainer":
    """Load the scene, and say what will run."""
    from had_app.training.run import Run
    from had_app.training.trainer import Trainer

    assert options.path is not None and options.out is not None
    ready_device(options.config.device)
    run = Run(options.out)
    if run.has_checkpoint() and not options.path.exists() and options.path == run.scene_path():
        scene = run.absent_scene() if may_lack_scene else run.scene()
    else:
        scene = run.open_scene(options.path, options.config, report)
    trainer, continued = Trainer(scene, options.config, run), " (continued)" if run.has_checkpoint() else ""
    print(f"Scene: {options.path} ({len(scene.photos)} photos train, {len(scene.held_out)} are held out)")
    print(f"Using: {trainer.description}")
    print(f"Run:   {options.out}{continued}", flush=True)
    return trainer
