"""Finding the files that a capture names. Tools move, shrink and re-encode them after solving poses."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from had_app.scene.images import SUFFIXES

_PHOTO_FOLDER = re.compile(r"images?(_\d+)?|input|photos|rgb", re.IGNORECASE)
_NOT_PHOTOS = re.compile(r"(masks?|depths?|normals?)(_\d+)?|runs|[.@].*|__MACOSX", re.IGNORECASE)
_SAMPLE = 24


def subfolders(folder: Path, depth: int) -> Iterator[Path]:
    """The shallowest first, without hidden ones and those that hold no photos by their name."""
    level = [folder]
    for _ in range(depth):
        level = [
            parent / name
            for parent in level
            for name in sorted(next(os.walk(parent), ("", [], []))[1], key=natural)
            if not _NOT_PHOTOS.fullmatch(name)
        ]
        yield from level


def natural(name: str) -> list[str | int]:
    """Sorts 2.jpg before 12.jpg."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def photo_folders(folder: Path, preferred: str = "images") -> list[Path]:
    """The usual places, the largest photos first."""
    named = (place for place in subfolders(folder, 2) if _PHOTO_FOLDER.fullmatch(place.name))
    return [place for place in dict.fromkeys([folder / preferred, *named]) if place.is_dir()]


def photos_in(folder: Path) -> list[Path]:
    """Without hidden files, and without masks such as `x.jpg.png`."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES
        and not path.name.startswith(".")
        and not (Path(path.stem).suffix.lower() in SUFFIXES and path.with_suffix("").exists())
        and path.is_file()
    )


def find_photos(folder: Path, names: Sequence[str], places: Sequence[Path]) -> list[Path]:
    """One rule pairs every name with a file: whichever finds most, and of equals the most literal."""
    levels = zip(*(PurePosixPath(name).parent.parts for name in names), strict=False)
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    places = list(dict.fromkeys([*places, folder]))
    rules = [
        (place, skipped, suffix)
        for suffix in (None, ".png", ".jpg", ".JPG")
        for place in places
        for skipped in dict.fromkeys([0, min(shared, 1), shared])
    ]

    def apply(rule: tuple[Path, int, str | None], name: str) -> Path:
        place, skipped, suffix = rule
        path = place.joinpath(*PurePosixPath(name).parts[skipped:])
        if suffix is None or not path.name:
            return path
        return path.with_name((path.stem if path.suffix.lower() in SUFFIXES else path.name) + suffix)

    sample = names[:: max(1, len(names) // _SAMPLE)]
    best = max(rules, key=lambda rule: sum(is_file(apply(rule, name)) for name in sample))
    return [apply(best, name) for name in names]


def find_mask(folder: Path, photo: Path) -> Path | None:
    """`x.jpg.png` beside the photo, or that or `x.png` in a `masks` folder that mirrors the photos'."""
    places = []
    for root in photo.parents:
        if root == folder or _PHOTO_FOLDER.fullmatch(root.name):
            home, size = (
                (root, "") if root == folder else (root.parent, "".join(root.name.partition("_")[1:]))
            )
            places = [home / name / photo.relative_to(root) for name in (f"masks{size}", "masks", "mask")]
            break
    names = [f"{photo.name}.png", f"{photo.stem}.png", photo.name]
    options = [photo.parent / names[0], *(place.parent / name for place in places for name in names)]
    return next(filter(is_file, options), None)


def is_file(path: Path) -> bool:
    """Also for a name that no file could have."""
    return os.path.isfile(path)  # noqa: PTH113
