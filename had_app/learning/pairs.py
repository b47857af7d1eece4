"""Training pairs: a flawed render at a held-out pose, and the photo that was really taken there.

One compressed `.npz` holds a scene's training photos, and its pairs from several stages of one fit.
"""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.multiview.query import Query, Reference
from had_app.scene.camera import Camera
from had_app.scene.photos import Photo, from_bytes, to_bytes


@dataclass(frozen=True, eq=False)
class Pair:
    query: Query
    truth: UInt8[Tensor, "3 h w"]
    candidates: UInt8[Tensor, "k 3 h w"] | None = None
    """A prior's repairs, for priors too slow to run while a scorer trains."""


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Photos and references that several pairs share are stored once."""
    arrays: dict[str, Any] = {}
    photos: dict[Photo, int] = {}
    references: dict[Reference, int] = {}
    for index, pair in enumerate(pairs):
        query = pair.query
        arrays[f"pair.{index}.camera"] = query.camera.to_array()
        layers = to_bytes(torch.cat([query.color, query.alpha[None], query.doubts]))
        arrays[f"pair.{index}.layers"] = torch.cat([layers, pair.truth]).cpu()
        if pair.candidates is not None:
            arrays[f"pair.{index}.candidates"] = pair.candidates.cpu()
        arrays[f"pair.{index}.depth"] = query.depth.half().cpu()
        arrays[f"pair.{index}.references"] = [
            references.setdefault(r, len(references)) for r in query.references
        ]
    for reference, index in references.items():
        arrays[f"reference.{index}.depth"] = reference.depth.half().cpu()
        arrays[f"reference.{index}.color"] = to_bytes(reference.color).cpu()
        arrays[f"reference.{index}.photo"] = photos.setdefault(reference.photo, len(photos))
    for photo, index in photos.items():
        arrays[f"photo.{index}.camera"] = photo.camera.to_array()
        arrays[f"photo.{index}.pixels"] = photo.pixels.cpu()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, counts=[len(photos), len(references), len(pairs)], **arrays)
    write_atomically(path, buffer.getvalue())


def list_pairs(folder: Path) -> list[tuple[Path, int]]:
    """The file and index of every pair in a folder."""
    places = []
    for path in sorted(folder.glob("*.npz")):
        with _opened(path) as file:
            places += [(path, index) for index in range(file["counts"][2])]
    if not places:
        raise UserError(f"{folder} holds no training pairs. Make some with `had-studio curate`.")
    return places


def read_pair(path: Path, index: int, device: torch.device) -> Pair:
    with _opened(path) as file:

        def tensor(key: str) -> Tensor:
            return torch.from_numpy(file[key]).to(device)

        def reference(number: int) -> Reference:
            name = f"photo.{file[f'reference.{number}.photo']}"
            photo = Photo(name, Camera.from_array(file[f"{name}.camera"]), tensor(f"{name}.pixels"))
            color = from_bytes(tensor(f"reference.{number}.color"))
            return Reference(photo, tensor(f"reference.{number}.depth").float(), color)

        name = f"pair.{index}"
        color, alpha, doubts, truth = tensor(f"{name}.layers").split([3, 1, 4, 3])
        query = Query(
            camera=Camera.from_array(file[f"{name}.camera"]),
            color=from_bytes(color),
            alpha=from_bytes(alpha[0]),
            depth=tensor(f"{name}.depth").float(),
            references=tuple(map(reference, file[f"{name}.references"])),
            doubts=from_bytes(doubts),
        )
        return Pair(query, truth, tensor(f"{name}.candidates") if f"{name}.candidates" in file else None)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with np.load(path) as file:
            yield file
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read the pairs {path} ({error}). Delete it and run `curate` again."
        ) from error
