"""Which photos train and which are held out. Ids index the photos sorted by name."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from had_app.errors import UserError

_TEST_EVERY = 8
_MIN_TEST_VIEWS = 5


@dataclass(frozen=True)
class Split:
    train_ids: list[int]
    test_ids: list[int]


def choose_split(folder: Path, count: int, train_views: int | None) -> Split:
    everything = list(range(count))
    if train_views is None:
        return Split(everything, [])
    if train_views > count:
        raise UserError(f"{folder} has only {count} posed photos. Pass --train-views {count} or fewer.")
    listed = folder / f"train_test_split_{train_views}.json"
    if listed.is_file():
        return _read(listed, count, train_views)
    test = everything[::_TEST_EVERY]
    pool = [index for index in everything if index % _TEST_EVERY]
    if len(pool) < train_views:
        test, pool = [], everything
    train = [pool[place] for place in np.linspace(0, len(pool) - 1, train_views).round().astype(int)]
    if len(test) < _MIN_TEST_VIEWS:
        test = sorted(set(everything) - set(train))
    return Split(train, test)


def _read(path: Path, count: int, train_views: int) -> Split:
    remedy = f"It needs train_ids and test_ids: two lists of different numbers from 0 to {count - 1}."
    try:
        document = json.loads(path.read_bytes())
        split = Split(sorted(document["train_ids"]), sorted(document["test_ids"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read {path} ({error}). {remedy}") from error
    ids = split.train_ids + split.test_ids
    if not all(type(index) is int and 0 <= index < count for index in ids) or len(set(ids)) < len(ids):
        raise UserError(f"{path} repeats a photo or lists one that the scene does not have. {remedy}")
    if len(split.train_ids) != train_views:
        raise UserError(f"{path} lists {len(split.train_ids)} train_ids. Rename it, or list {train_views}.")
    return split
