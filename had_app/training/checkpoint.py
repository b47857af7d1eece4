"""The whole state of a run, as one safetensors file with JSON in its header."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.scene.camera import Camera
from had_app.scene.capture import check_camera
from had_app.scene.photos import Photo
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats
from had_app.training.novel import NovelView
from had_app.training.state import Record, State

FORMAT_VERSION = 1
_PARTS = ("splats", "first_moments", "second_moments")
_LAYERS = ("render", "alpha", "candidates", "scores")


@dataclass
class _View:
    pose: int
    current: bool
    camera: Camera
    step: int
    references: tuple[str, ...]


@dataclass
class _Header:
    record: Record
    photos: list[tuple[str, Camera]]
    views: list[_View]


def write_checkpoint(path: Path, state: State) -> None:
    groups = {part: getattr(state.optimiser, part).tensors() for part in _PARTS}
    groups["backdrop"] = state.backdrop.tensors() if state.backdrop else {}
    groups["edits"] = {"marks": state.optimiser.marks}
    groups["thumbnails"] = {str(index): photo.pixels for index, photo in enumerate(state.thumbnails)}
    views = [(pose, False, view) for pose, earlier in state.earlier.items() for view in earlier]
    views += [(pose, True, view) for pose, view in state.views.items()]
    for index, (_, _, view) in enumerate(views):
        groups[f"views.{index}"] = {
            name: layer for name in _LAYERS if (layer := getattr(view, name)) is not None
        }
    header = _Header(
        state.record,
        [(photo.name, photo.camera) for photo in state.thumbnails],
        [_View(pose, current, view.camera, view.step, view.references) for pose, current, view in views],
    )
    text = msgspec.json.encode(header, enc_hook=lambda array: array.tolist()).decode()
    tensors = {
        f"{group}.{name}": each.cpu().contiguous() for group in groups for name, each in groups[group].items()
    }
    write_atomically(path, save(tensors, {"format_version": str(FORMAT_VERSION), "state": text}))


def read_record(path: Path) -> Record:
    with _opened(path) as (_, header):
        return header.record


def read_cover(path: Path) -> tuple[Record, tuple[Photo, ...]]:
    """The record and the photos' thumbnails."""
    with _opened(path) as (file, header):
        return header.record, _thumbnails(file, header)


def read_checkpoint(path: Path, device: torch.device, *, views: bool = True) -> State:
    """Shapes are checked, because the kernels trust them and the file may come from a stranger."""
    with _opened(path) as (file, header):
        groups: dict[str, dict[str, Tensor]] = {}
        for key in file.offset_keys():
            if not key.startswith("thumbnails." if views else ("thumbnails.", "views.")):
                group, name = key.rsplit(".", 1)
                # Copied, because it maps the file, which the next save replaces.
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        count, rest = groups["splats"]["sh_rest"].shape[:2]
        splats, first, second = (_splats(groups[part], count, rest).to(device) for part in _PARTS)
        marks = _checked(groups["edits"]["marks"], count).int().to(device)
        shell = groups.get("backdrop")
        backdrop = _splats(shell, len(shell["means"]), rest).to(device) if shell else None
        thumbnails = _thumbnails(file, header)
        state = State(header.record, Optimiser(splats, first, second, marks), backdrop, thumbnails)
        for index, entry in enumerate(header.views if views else ()):
            view = _view(entry, groups[f"views.{index}"])
            if entry.current:
                state.views[entry.pose] = view
            else:
                state.earlier[entry.pose] = (*state.earlier.get(entry.pose, ()), view)
        return state


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, _Header]]:
    try:
        with safe_open(path, "pt") as file:
            if (version := int(file.metadata()["format_version"])) != FORMAT_VERSION:
                raise UserError(f"{path} has format version {version}. Upgrade HAD Studio to open it.")
            header = msgspec.json.decode(
                file.metadata()["state"], type=_Header, dec_hook=lambda _, rows: np.array(rows, dtype=float)
            )
            record = header.record
            if {*record.waiting, *record.urgent, *(view.pose for view in header.views)} - record.poses.keys():
                raise ValueError("it refers to poses that it lacks")
            if len(header.photos) < 2 or not record.frame.unit > 0 or record.step < 0:
                raise ValueError("its scene is not valid")
            for camera in (*(pose.camera for pose in record.poses.values()), *(c for _, c in header.photos)):
                check_camera(camera, "a pose", path)
            yield file, header
    except (OSError, SafetensorError, msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it from a copy, or train a new run."
        ) from error


def _thumbnails(file: Any, header: _Header) -> tuple[Photo, ...]:
    return tuple(
        Photo(name, c, _checked(file.get_tensor(f"thumbnails.{index}").clone(), 3, c.height, c.width))
        for index, (name, c) in enumerate(header.photos)
    )


def _splats(tensors: dict[str, Tensor], count: int, rest: int) -> Splats:
    if rest not in (0, 3, 8, 15):
        raise ValueError(f"it has {rest} harmonics")
    rows = {"wxyz": (4,), "opacity_logits": (), "sh_rest": (rest, 3)}
    return Splats(
        **{name: _checked(each, count, *rows.get(name, (3,))).float() for name, each in tensors.items()}
    )


def _view(entry: _View, layers: dict[str, Tensor]) -> NovelView:
    count, size = len(entry.references), (entry.camera.height, entry.camera.width)
    return NovelView(
        entry.camera,
        entry.step,
        entry.references,
        _checked(layers["render"], 3, *size),
        _checked(layers["alpha"], *size),
        _checked(layers["candidates"], count, 3, *size),
        _checked(layers["scores"], count, *size) if "scores" in layers else None,
    )


def _checked(tensor: Tensor, *shape: int) -> Tensor:
    if tensor.shape != shape:
        raise ValueError(f"an array has the shape {tuple(tensor.shape)} and not {shape}")
    return tensor
