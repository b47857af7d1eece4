"""The arguments that the studio and `train` share, and the trainer that they describe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import tyro

from had_app.config import Config
from had_app.errors import UserError
from had_app.presets import changed, load_preset
from had_app.resources import DEMO_SCENE

if TYPE_CHECKING:
    from had_app.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    path: tyro.conf.Positional[Path | None] = None
    """A scene, or a run to continue. By default, the demo."""
    out: Path | None = None
    """The run's folder. By default, a new one under ./runs/."""
    preset: str | None = None
    """cpu, gpu or a TOML file; by default it follows the device. The defaults shown here are cpu's."""
    config: Annotated[Config, tyro.conf.arg(name="")]


Options = TypeVar("Options", bound=RunOptions)


def parse(kind: type[Options], program: str, arguments: list[str]) -> Options:
    """Flags override the preset, or the settings of the run that is being continued.

    Which that is depends on the flags themselves, so they are parsed twice. `out` is filled in.
    """
    first = tyro.cli(kind, prog=program, args=arguments, default=kind(config=load_preset("cpu")))

    from had_app.devices import resolve_device
    from had_app.training.run import Run

    path = first.path or DEMO_SCENE
    if Run(path).exists():
        if first.out is not None and first.out.resolve() != path.resolve():
            raise UserError(f"{path} is a run, and continues in place. Drop --out, or copy the folder first.")
        run, path = Run(path), Run(path).scene_folder()
    else:
        run = Run(first.out) if first.out else Run.new(path)
    if run.exists() and first.preset is None:
        base = run.config()
    else:
        by_device = "gpu" if resolve_device(changed(first.config).device).type == "cuda" else "cpu"
        base = load_preset(first.preset or by_device, base=by_device)
    options = tyro.cli(kind, prog=program, args=arguments, default=kind(config=base))
    return replace(options, path=path, out=run.folder, config=changed(options.config))


def build_trainer(options: RunOptions) -> "Trainer":
    """Load the scene, and say what will run."""
    from had_app.devices import resolve_device
    from had_app.raster.render import check_backend
    from had_app.scene.load import load_scene
    from had_app.training.run import Run
    from had_app.training.trainer import Trainer

    assert options.path is not None and options.out is not None
    config = options.config
    check_backend(resolve_device(config.device))
    scene = load_scene(options.path, max_side=config.max_side, train_views=config.train_views)
    trainer = Trainer(scene, config, Run(options.out))
    print(f"Scene: {options.path} ({len(scene.photos)} photos train, {len(scene.held_out)} are held out)")
    print(f"Using: {trainer.description}")
    print(f"Run:   {options.out}", flush=True)
    return trainer
