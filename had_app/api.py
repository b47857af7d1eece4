"""Training and exporting from Python, in a call each. `Trainer` gives finer control."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.devices import usual_preset
from had_app.exports.export import Export
from had_app.exports.formats import Format, format_of
from had_app.presets import changed, load_preset
from had_app.training.novel import NovelView
from had_app.training.run import Run
from had_app.training.trainer import Trainer


@dataclass(frozen=True)
class Result:
    """A run's folder, as it was last saved."""

    run: Run

    def views(self) -> dict[int, NovelView]:
        """Each novel pose's render, candidates and scores, by its number."""
        return self.run.state(torch.device("cpu")).views

    def masks(self) -> dict[int, Float[Tensor, "h w"]]:
        """1 where a generated pixel trains the splats, and 0 where it is masked."""
        poses, config = self.run.record().poses, self.run.config()
        return {number: poses[number].keep(view, config) for number, view in self.views().items()}

    def export(
        self,
        to: str | Path,
        format: Format | None = None,
        *,
        upright: bool | None = None,
        overwrite: bool = False,
    ) -> None:
        format = format or format_of(Path(to))
        Export.of_run(self.run, format, upright).write(self.run.free_path(Path(to), overwrite), format)


def open_run(folder: str | Path) -> Result:
    run = Run(Path(folder))
    run.record()
    return Result(run)


def train(
    scene: str | Path, out: str | Path | None = None, *, preset: str | None = None, **settings: Any
) -> Result:
    """Train a scene, photos or a video to the end. Settings are the command line's, with a dict for a group.

    If `out` is an unfinished run, it continues.
    """
    path, usual = Path(scene), usual_preset(settings.get("device", "auto"))
    run = Run(Path(out)) if out else Run.new(path)
    base = run.config() if run.exists() and preset is None else load_preset(preset or usual, base=usual)
    config = changed(base, **settings)
    with Trainer(run.open_scene(path, config), config, run) as trainer:
        trainer.wait()
    return Result(run)
