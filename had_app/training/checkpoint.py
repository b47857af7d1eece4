"""The whole state of a run, as one safetensors file with a JSON record in its header."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.multiview.backdrop import joined
from had_app.multiview.query import Queries
from had_app.scene.camera import Camera
from had_app.scene.frame import Frame
from had_app.scene.photos import Photo
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats
from had_app.training.novel import NovelView

FORMAT_VERSION = 1
_PARTS = ("splats", "first_moments", "second_moments")


@dataclass
class Record:
    """The part of the state that is plain data."""

    fingerprint: str
    """Of the training photos and their poses."""
    frame: Frame
    seeded: bool = False
    """Whether stereo has added its first points yet."""
    step: int = 0
    round_step: int = -1
    """The step at which the latest round began."""
    waiting: list[int] = field(default_factory=list)
    """The poses that this round has yet to generate."""
    moved: list[int] = field(default_factory=list)
    """Poses that the user moved. They go first."""
    pinned: list[int] = field(default_factory=list)
    """Every pose that the user has ever moved. The planner leaves them alone."""
    seconds: float = 0.0
    """Spent in steps and rounds."""


@dataclass
class State:
    record: Record
    optimiser: Optimiser
    backdrop: Splats | None
    poses: list[Camera] = field(default_factory=list)
    views: dict[int, NovelView] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.optimiser.splats) + len(self.backdrop or ())

    def all_splats(self) -> Splats:
        """A copy of what is shown and exported."""
        return joined(self.optimiser.splats, self.backdrop)

    def queries(self, photos: Sequence[Photo]) -> Queries:
        splats = self.optimiser.splats
        return Queries(splats, [photo.to(splats.device) for photo in photos], self.backdrop)


def write_checkpoint(path: Path, state: State) -> None:
    tensors = {
        f"{part}.{name}": tensor
        for part in _PARTS
        for name, tensor in getattr(state.optimiser, part).tensors().items()
    }
    if state.backdrop is not None:
        tensors |= {f"backdrop.{name}": tensor for name, tensor in state.backdrop.tensors().items()}
    tensors |= {f"poses.{pose}": torch.tensor(camera.to_array()) for pose, camera in enumerate(state.poses)}
    for pose, view in state.views.items():
        layers = {name: getattr(view, name) for name in ("render", "alpha", "candidates", "scores")}
        tensors |= {f"views.{pose}.{name}": layer for name, layer in layers.items() if layer is not None}
    views = {pose: (view.step, view.references) for pose, view in state.views.items()}
    header = {
        "format_version": str(FORMAT_VERSION),
        "record": msgspec.json.encode(state.record).decode(),
        "views": msgspec.json.encode(views).decode(),
    }
    write_atomically(path, save({key: value.cpu().contiguous() for key, value in tensors.items()}, header))


def read_checkpoint(path: Path, device: torch.device) -> State:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata()
            if (version := int(header["format_version"])) != FORMAT_VERSION:
                raise UserError(f"{path} has format version {version}. Upgrade HAD Studio to open it.")
            # Copied, because these map the file, which the next save replaces.
            tensors = {key: file.get_tensor(key).clone() for key in file.offset_keys()}
        parts = [Splats(**_under(tensors, part)).to(device) for part in _PARTS]
        backdrop = Splats(**shell).to(device) if (shell := _under(tensors, "backdrop")) else None
        cameras = _under(tensors, "poses")
        poses = [Camera.from_array(cameras[str(pose)].numpy()) for pose in range(len(cameras))]
        views = {}
        listed = msgspec.json.decode(header["views"], type=dict[int, tuple[int, tuple[str, ...]]])
        for pose, (step, references) in listed.items():
            layers: dict[str, Any] = {"scores": None} | _under(tensors, f"views.{pose}")
            views[pose] = NovelView(poses[pose], step, references, **layers)
        return State(
            msgspec.json.decode(header["record"], type=Record), Optimiser(*parts), backdrop, poses, views
        )
    except (OSError, SafetensorError, msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it from a copy, or train a new run."
        ) from error


def _under(tensors: dict[str, torch.Tensor], group: str) -> dict[str, torch.Tensor]:
    return {
        key.removeprefix(f"{group}."): value for key, value in tensors.items() if key.startswith(f"{group}.")
    }
