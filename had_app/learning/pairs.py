"""Training pairs: a flawed render at a held-out pose, and the photo that was really taken there.

One compressed `.npz` holds a scene's training photos, and its pairs from several stages of one fit.
"""

import io
import zipfile
from collections.abc import Sequence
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


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Photos and references that several pairs share are stored once."""
    arrays: dict[str, Any] = {}
    photos: dict[Photo, int] = {}
    references: dict[Reference, int] = {}
    for index, pair in enumerate(pairs):
        query = pair.query
        arrays[f"pair.{index}.camera"] = query.camera.to_array()
        layers = torch.cat([to_bytes(query.color), to_bytes(query.alpha)[None], pair.truth])
        arrays[f"pair.{index}.layers"] = layers.cpu()
        arrays[f"pair.{index}.depth"] = query.depth.half().cpu()
        arrays[f"pair.{index}.references"] = [
            references.setdefault(r, len(references)) for r in query.references
        ]
    for reference, index in references.items():
        arrays[f"reference.{index}.depth"] = reference.depth.half().cpu()
        arrays[f"reference.{index}.photo"] = photos.setdefault(reference.photo, len(photos))
    for photo, index in photos.items():
        arrays[f"photo.{index}.camera"] = photo.camera.to_array()
        arrays[f"photo.{index}.pixels"] = photo.pixels.cpu()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, counts=[len(photos), len(references), len(pairs)], **arrays)
    write_atomically(path, buffer.getvalue())


def read_pairs(path: Path, device: torch.device) -> list[Pair]:
    try:
        with np.load(path) as file:
            return _unpack(file, device)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read the pairs {path} ({error}). Delete it and run `curate` again."
        ) from error


def _unpack(file: Any, device: torch.device) -> list[Pair]:
    def tensor(key: str) -> Tensor:
        return torch.from_numpy(file[key]).to(device)

    photo_count, reference_count, pair_count = file["counts"]
    photos = [
        Photo(str(i), Camera.from_array(file[f"photo.{i}.camera"]), tensor(f"photo.{i}.pixels"))
        for i in range(photo_count)
    ]
    references = [
        Reference(photos[file[f"reference.{i}.photo"]], tensor(f"reference.{i}.depth").float())
        for i in range(reference_count)
    ]
    pairs = []
    for i in range(pair_count):
        color, alpha, truth = tensor(f"pair.{i}.layers").split([3, 1, 3])
        query = Query(
            camera=Camera.from_array(file[f"pair.{i}.camera"]),
            color=from_bytes(color),
            alpha=from_bytes(alpha[0]),
            depth=tensor(f"pair.{i}.depth").float(),
            references=tuple(references[index] for index in file[f"pair.{i}.references"]),
        )
        pairs.append(Pair(query, truth.clone()))
    return pairs
