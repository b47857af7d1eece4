"""A run's folder: `config.toml`, `checkpoint.safetensors`, `splats.ply`, `metrics.json` and `poses/`."""

import itertools
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from filelock import BaseFileLock, FileLock, Timeout

from had_app.config import Config
from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.isolation import Report
from had_app.presets import changed, defused, differences, load_preset, read_toml, to_toml
from had_app.scene.layouts import Unposed, recognise
from had_app.scene.load import Scene, load_scene
from had_app.splats.ply import encode_ply, read_ply
from had_app.training.checkpoint import read_checkpoint, read_cover, read_record, write_checkpoint
from had_app.training.drawing import Draw, plain, repaired
from had_app.training.lpips import Lpips
from had_app.training.metrics import Evaluation, evaluate
from had_app.training.state import Record, State

_HEADING = "# The settings of a HAD Studio run.\n"
_DECIDED_AT_THE_START = ("seed", "init", "splats.", "data.", "rounds.poses", "rounds.planner")


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def new(cls, scene: Path) -> Self:
        """The first unused name under `./runs/`, or beside the scene if that would be inside it."""
        scene = scene.resolve()
        parent = scene.parent / "runs" if Path("runs").resolve().is_relative_to(scene) else Path("runs")
        name = scene.stem if scene.is_file() else scene.name
        folders = (parent / f"{name}-{number}" for number in itertools.count(1))
        return cls(next(folder for folder in folders if not folder.exists()))

    @property
    def settings(self) -> Path:
        return self.folder / "config.toml"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def ply(self) -> Path:
        return self.folder / "splats.ply"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.json"

    @property
    def poses(self) -> Path:
        """Where plain photos or a video are solved into."""
        return self.folder / "poses"

    def has_checkpoint(self) -> bool:
        return self.checkpoint.is_file()

    def exists(self) -> bool:
        """Also if it was stopped before its first checkpoint."""
        return self.has_checkpoint() or (
            self.settings.is_file() and self.settings.read_bytes().startswith(_HEADING.encode())
        )

    def config(self) -> Config:
        if not self.settings.is_file():
            self._require()
            raise UserError(f"{self.settings} is missing. Restore it from a copy, or train a new run.")
        return load_preset(str(self.settings))

    def scene_path(self) -> Path:
        """Where the scene was, or is after it moved together with the run. It may no longer exist."""
        table = read_toml(self.settings)
        places = [Path(str(table.get("scene"))), self.folder / str(table.get("scene_from_run"))]
        return next(filter(os.path.exists, places), places[0])

    def open_scene(self, path: Path, config: Config, report: Report | None = None) -> Scene:
        """The scene as this run sees it. If it has no poses, they are solved into the run."""
        frame = self.record().frame if self.has_checkpoint() else None
        wanted: dict[str, Any] = {
            "max_side": config.max_side,
            "train_views": config.train_views,
            "data": config.data,
        }
        if frame is None and isinstance(recognise(path), Unposed):
            with self.claim(path.resolve()):
                return load_scene(path, **wanted, poses=self.poses, report=report)
        poses = self.poses if self.poses.is_dir() else None
        return load_scene(path, **wanted, poses=poses, frame=frame, report=report)

    def scene(self) -> Scene:
        """The one that was trained. In any other, photos that trained might count as held out."""
        config, path = self.config(), self.scene_path()
        if not path.exists():
            raise UserError(f"This run's scene is no longer at {path}. {self._way_back}")
        self.require_scene(scene := self.open_scene(path, config))
        return scene

    def absent_scene(self) -> Scene:
        """Enough to view, edit and export the run when its scene is gone."""
        self._require()
        path, none = self.scene_path(), np.empty((0, 3))
        notes = (f"The scene is no longer at {path}, so this run cannot train. {self._way_back}",)
        side, (record, thumbnails) = self.config().max_side, read_cover(self.checkpoint)
        return Scene(path, record.frame, thumbnails, none, none, side, notes=notes, absent=True)

    @property
    def _way_back(self) -> str:
        return f"Give its new place once: had-studio NEW_PLACE --out {self.folder}"

    def state(self, device: torch.device, *, views: bool = True) -> State:
        self._require()
        return read_checkpoint(self.checkpoint, device, views=views)

    def record(self) -> Record:
        self._require()
        return read_record(self.checkpoint)

    def require_scene(self, scene: Scene) -> None:
        """It must be the one that was trained."""
        if not scene.absent and self.record().fingerprint != scene.fingerprint:
            raise UserError(
                f"{self.folder} was trained on other photos or poses than {scene.path} now gives. Use the "
                "same scene, --train-views and --max-side, or start a new run with another --out."
            )

    def state_to_continue(self, device: torch.device, scene: Scene, config: Config) -> State:
        """Refuse settings that could no longer take effect, since the result would not be what they say."""
        self.require_scene(scene)
        state = self.state(device)
        requested = changed(config, **defused({"prior": config.prior, "scorer": config.scorer}))
        names = differences(self.config(), requested)
        if state.record.step >= config.steps:
            late = {
                name
                for name in names
                if name not in ("device", "threshold") and not name.startswith("published.")
            }
        else:
            late = {name for name in names if name.startswith(_DECIDED_AT_THE_START)}
            late |= {"max_splats"} & names if config.max_splats < state.count else set()
        if late:
            raise UserError(
                f"{self.folder} has trained for {state.record.step:,} steps, so it is too late to change "
                f"{', '.join(sorted(late))}. Start a new run with another --out."
            )
        return state

    def claim(self, scene: Path) -> BaseFileLock:
        """Create the folder and lock it against other writers."""
        if self.folder.resolve().is_relative_to(scene):
            raise UserError(
                f"{self.folder} is inside the scene, which is never written to. Choose another --out."
            )
        if (self.folder / ".lock").is_symlink():
            raise UserError(f"{self.folder / '.lock'} is a link to somewhere else. Delete it.")
        lock = FileLock(self.folder / ".lock", thread_local=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not self.exists() and any(path.exists() for path in (self.settings, self.ply, self.metrics)):
                raise UserError(f"{self.folder} holds files that a run would replace. Choose another --out.")
            lock.acquire(blocking=False)
        except Timeout as error:
            raise UserError(
                f"{self.folder} is in use by another run. Stop that, or choose another --out."
            ) from error
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.folder}: {error.strerror}. Choose another --out."
            ) from error
        return lock

    def save(self, state: State, config: Config, scene: Path) -> None:
        """The checkpoint comes last, so that wherever a kill falls, the other files are at least as new."""
        self.save_settings(config, scene)
        write_atomically(self.ply, encode_ply(state.snapshot().splats, state.record.frame))
        write_checkpoint(self.checkpoint, state)

    def save_settings(self, config: Config, scene: Path) -> None:
        places = {"scene": str(scene)}
        with suppress(ValueError):  # On Windows there is no way from one drive to another.
            places["scene_from_run"] = os.path.relpath(scene, self.folder.resolve())
        write_atomically(self.settings, (_HEADING + to_toml(config, places)).encode())

    def save_metrics(self, record: Record, splats: int, evaluation: Evaluation | None) -> None:
        metrics = {
            "step": record.step,
            "splats": splats,
            "seconds": round(record.seconds, 2),
            "held_out": asdict(evaluation) if evaluation else None,
        }
        write_atomically(self.metrics, json.dumps(metrics, indent=2).encode())

    def drawing(self, scene: Scene, device: torch.device, repair: Config | None = None) -> Draw:
        """Pictures of `splats.ply`, which is what users take away. `repair` names a prior for them."""
        if repair:
            state = self.state(device, views=False)
            return repaired(state.queries(scene.photos), repair, device)
        return plain(read_ply(self.ply, scene.frame).trimmed().to(device))

    def test_scene(self) -> Scene:
        scene = self.scene()
        if not scene.held_out:
            raise UserError(
                f"{self.folder} has no held-out photos. Train with --train-views N to hold some out."
            )
        return scene

    def evaluate(
        self, scene: Scene, device: torch.device, *, lpips: Lpips | None = None, repair: Config | None = None
    ) -> Evaluation:
        self.require_scene(scene)
        draw = self.drawing(scene, device, repair)
        return evaluate(draw, scene.held_out_photos(), self.config().loss.ssim_padding, lpips)

    def free_path(self, path: Path, overwrite: bool) -> Path:
        """`path`, if an export may be written there."""
        if path.resolve() in (
            own.resolve() for own in (self.ply, self.checkpoint, self.settings, self.metrics)
        ):
            raise UserError(f"{path} is the run's own file. Choose another name.")
        if path.is_dir() and any(path.iterdir()):
            raise UserError(f"{path} already exists, and nothing in it is replaced. Choose another name.")
        if path.is_file() and not overwrite:
            raise UserError(f"{path} already exists. Choose another name, or pass --overwrite.")
        return path

    def _require(self) -> None:
        if not self.has_checkpoint():
            raise UserError(
                f"{self.folder} is not a run: it has no {self.checkpoint.name}. Give a folder that "
                "`had-studio train` or the studio wrote, such as one under runs/."
            )
