"""A run's folder: `config.toml`, `checkpoint.safetensors`, `splats.ply` and `metrics.json`."""

import itertools
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from filelock import BaseFileLock, FileLock, Timeout

from had_app.config import Config
from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.presets import changed, defused, differences, load_preset, read_toml, to_toml
from had_app.scene.load import Scene, open_scene
from had_app.splats.ply import encode_ply, read_ply
from had_app.training.checkpoint import State, read_checkpoint, write_checkpoint
from had_app.training.drawing import Draw, plain, repaired
from had_app.training.lpips import Lpips
from had_app.training.metrics import Evaluation, evaluate

_DECIDED_AT_THE_START = ("seed", "splats.", "data.", "rounds.poses", "rounds.spread", "rounds.planner")


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def new(cls, scene: Path) -> Self:
        """The first unused name under `./runs/`, or beside the scene if that would be inside it."""
        scene = scene.resolve()
        parent = scene.parent / "runs" if Path("runs").resolve().is_relative_to(scene) else Path("runs")
        folders = (parent / f"{scene.name}-{number}" for number in itertools.count(1))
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

    def exists(self) -> bool:
        return self.checkpoint.is_file()

    def config(self) -> Config:
        self._require()
        if not self.settings.is_file():
            raise UserError(f"{self.settings} is missing. Restore it from a copy, or train a new run.")
        return load_preset(str(self.settings))

    def scene_folder(self) -> Path:
        folder = Path(str(read_toml(self.settings).get("scene")))
        if not folder.is_dir():
            raise UserError(f"This run's scene is no longer at {folder}. Correct `scene` in {self.settings}.")
        return folder

    def scene(self) -> Scene:
        config = self.config()
        return open_scene(self.scene_folder(), config)

    def state(self, device: torch.device, scene: Scene | None = None) -> State:
        """The saved state. If a scene is given, it must be the one that was trained."""
        self._require()
        state = read_checkpoint(self.checkpoint, device)
        if scene is not None and state.record.fingerprint != scene.fingerprint():
            raise UserError(
                f"{self.folder} was trained on other photos or poses than {scene.folder} now gives. Use the "
                "same scene, --train-views and --max-side, or start a new run with another --out."
            )
        return state

    def state_to_continue(self, device: torch.device, scene: Scene, config: Config) -> State:
        """Refuse settings that could no longer take effect, since the result would not be what they say."""
        state = self.state(device, scene)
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
            late |= {"max_splats"} if config.max_splats < state.count else set()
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
        write_checkpoint(self.checkpoint, state)
        write_atomically(self.settings, to_toml(config, scene).encode())
        write_atomically(self.ply, encode_ply(state.all_splats(), state.record.frame))

    def save_metrics(self, state: State, evaluation: Evaluation | None) -> None:
        metrics = {
            "step": state.record.step,
            "splats": state.count,
            "seconds": round(state.record.seconds, 2),
            "held_out": asdict(evaluation) if evaluation else None,
        }
        write_atomically(self.metrics, json.dumps(metrics, indent=2).encode())

    def drawing(self, scene: Scene, device: torch.device, repair: Config | None = None) -> Draw:
        """Pictures of `splats.ply`, which is what users take away. `repair` names a prior for them."""
        state = self.state(device, scene)  # In another scene, photos that trained might count as held out.
        if repair:
            return repaired(state.queries(scene.photos), repair, device)
        return plain(read_ply(self.ply, scene.frame).to(device))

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
        draw = self.drawing(scene, device, repair)
        return evaluate(draw, scene.held_out_photos(), self.config().loss.ssim_padding, lpips)

    def export(self, path: Path) -> None:
        """Write the saved splats as a PLY. This needs no scene."""
        state = self.state(torch.device("cpu"))
        write_atomically(path, encode_ply(state.all_splats(), state.record.frame))

    def _require(self) -> None:
        if not self.exists():
            raise UserError(
                f"{self.folder} is not a run: it has no {self.checkpoint.name}. Give a folder that "
                "`had-studio train` or the studio wrote, such as one under runs/."
            )
