"""Solved poses, kept in a folder of their own so that photos and videos are solved only once."""

import hashlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.isolation import Report, isolated
from had_app.scene.capture import Capture
from had_app.scene.colmap import read_colmap
from had_app.scene.layouts import Unposed, completed
from had_app.scene.solver import solve
from had_app.scene.video import extract_frames
from had_app.threads import THREADS

_PATIENCE = 600


@dataclass(frozen=True)
class _Record:
    digest: str
    """Of the files that were solved."""
    notes: tuple[str, ...]


def solved(unposed: Unposed, folder: Path, report: Report | None = None) -> Capture:
    """Solve into `folder`, unless it already holds the solution. It is a COLMAP scene like any other."""
    digest, path = _digest(unposed), folder / "solved.json"
    if not path.is_file():
        _solve(unposed, folder, digest, report)
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or start a new run.") from error
    if record.digest != digest:
        raise UserError(
            f"{unposed.path} has changed since its poses were solved into {folder}. Restore it, or start a "
            "new run with another --out."
        )
    root = folder / "images" if unposed.is_video else unposed.path
    capture = read_colmap(folder, [folder / "sparse"], "images")
    shots = tuple(replace(shot, path=root / shot.name, upright=True) for shot in capture.shots)
    return completed(replace(capture, shots=shots, notes=record.notes), root)


def _solve(unposed: Unposed, folder: Path, digest: str, report: Report | None) -> None:
    failure = f"Solving the poses of {unposed.path} failed ({{cause}}). Try again with fewer or other photos."
    if folder.exists():
        raise UserError(f"{folder} is where solved poses go, but holds something else. Choose another --out.")
    root, files = unposed.path, list(unposed.files)
    with tempfile.TemporaryDirectory(prefix=".solving-", dir=folder.parent) as scratch:
        partial = Path(scratch) / folder.name
        (partial / "sparse").mkdir(parents=True)
        if unposed.is_video:
            (root := partial / "images").mkdir()
            files = isolated(
                extract_frames, files[0], root, failure=failure, patience=_PATIENCE, report=report
            )
        photos = {file.relative_to(root).as_posix(): file for file in files}
        task = photos, unposed.path, partial / "sparse", THREADS
        notes = isolated(solve, *task, failure=failure, patience=_PATIENCE, report=report)
        write_atomically(partial / "solved.json", msgspec.json.encode(_Record(digest, tuple(notes))))
        partial.rename(folder)


def _digest(unposed: Unposed) -> str:
    digest = hashlib.sha256()
    for path in unposed.files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
