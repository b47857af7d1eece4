"""Which photos train and which are held out. Ids index the photos sorted by name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from had_app.errors import UserError

_TEST_EVERY = 8
_MIN_TEST_VIEWS = 5


@dataclass(frozen=True)
class Split:
    train_ids: list[int]
    test_ids: list[int]
    target_ids: list[int]
    """Spare cameras, in neither list, that the authors' novel poses walk towards."""


def choose_split(
    scene: Path,
    set_aside: Sequence[bool],
    train_views: int | None,
    rule: Literal["spread", "dl3dv"] = "spread",
) -> Split:
    """`set_aside` says for each photo whether the capture itself marks it for testing."""
    count, folder = len(set_aside), scene.parent if scene.is_file() else scene
    everything = list(range(count))
    if train_views is None:
        return Split(everything, [], [])
    if train_views > count:
        raise UserError(f"{scene} has only {count} posed photos. Pass --train-views {count} or fewer.")
    listed = folder / f"train_test_split_{train_views}.json"
    if listed.is_file():
        return _read(listed, count, train_views)
    if rule == "dl3dv":
        train = everything[:: count // train_views][:train_views]
        test = _others(count, train)[::4]
        return Split(train, test, _others(count, train + test)[::2])
    test = [index for index in everything if set_aside[index]] or everything[::_TEST_EVERY]
    pool = _others(count, test)
    if len(pool) < train_views:
        test, pool = [], everything
    train = [pool[place] for place in np.linspace(0, len(pool) - 1, train_views).round().astype(int)]
    if len(test) < _MIN_TEST_VIEWS:
        test = _others(count, train)
    return Split(train, test, _others(count, train + test))


def _others(count: int, taken: list[int]) -> list[int]:
    return sorted(set(range(count)) - set(taken))


def _read(path: Path, count: int, train_views: int) -> Split:
    remedy = f"It needs train_ids and test_ids: two lists of different numbers from 0 to {count - 1}."
    try:
        document = json.loads(path.read_bytes())
        train, test = (
            sorted(msgspec.convert(document[key], list[int], strict=False))
            for key in ("train_ids", "test_ids")
        )
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise UserError(f"Cannot read {path} ({error}). {remedy}") from error
    ids = train + test
    if not all(0 <= index < count for index in ids) or len(set(ids)) < len(ids):
        raise UserError(f"{path} repeats a photo or lists one that the scene does not have. {remedy}")
    if len(train) != train_views:
        raise UserError(f"{path} lists {len(train)} train_ids. Rename it, or list {train_views}.")
    return Split(train, test, _others(count, ids))
