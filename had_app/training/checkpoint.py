"""The whole state of a run, as one safetensors file with a JSON record in its header."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.scene.camera import Camera
from had_app.scene.frame import Frame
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
    step: int = 0
    round_step: int = -1
    """The step at which the latest round began."""
    waiting: list[int] = field(default_factory=list)
    """The poses that this round has yet to generate."""
    moved: list[int] = field(default_factory=list)
    """Poses that the user moved. They go first."""
    seconds: float = 0.0
    """Spent in steps and rounds."""


@dataclass
class State:
    record: Record
    optimiser: Optimiser
    poses: list[Camera]
    views: dict[int, NovelView]


def write_checkpoint(path: Path, state: State) -> None:
    tensors = {
        f"{part}.{name}": tensor
        for part in _PARTS
        for name, tensor in getattr(state.optimiser, part).tensors().items()
    }
    tensors |= {f"poses.{pose}": torch.tensor(camera.to_array()) for pose, camera in enumerate(state.poses)}
    for pose, view in state.views.items():
        tensors |= {f"views.{pose}.render": view.render, f"views.{pose}.candidates": view.candidates}
        if view.scores is not None:
            tensors[f"views.{pose}.scores"] = view.scores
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
        cameras = _under(tensors, "poses")
        poses = [Camera.from_array(cameras[str(pose)].numpy()) for pose in range(len(cameras))]
        views = {}
        listed = msgspec.json.decode(header["views"], type=dict[int, tuple[int, tuple[str, ...]]])
        for pose, (step, references) in listed.items():
            view = _under(tensors, f"views.{pose}")
            views[pose] = NovelView(
                poses[pose], step, references, view["render"], view["candidates"], view.get("scores")
            )
        return State(msgspec.json.decode(header["record"], type=Record), Optimiser(*parts), poses, views)
    except (OSError, SafetensorError, msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it from a copy, or train a new run."
        ) from error


def _under(tensors: dict[str, torch.Tensor], group: str) -> dict[str, torch.Tensor]:
    return {
        key.removeprefix(f"{group}."): value for key, value in tensors.items() if key.startswith(f"{group}.")
    }
