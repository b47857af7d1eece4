"""Fetching published weights. A file only gets its name once it is whole and has passed its hash."""

import functools
import hashlib
import re
import shutil
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests

from had_app.errors import UserError
from had_app.published.catalogue import Published, RemoteFile

Progress = Callable[[str, int, int | None], None]
"""Called with a file's name, the bytes at hand, and its size if that is known."""

_CHUNK = 1 << 16
_TIMEOUT_SECONDS = 30


def download(model: Published, progress: Progress, mirror: str | None = None) -> None:
    """Fetch the missing files, continuing any that were cut short."""
    for file in model.missing():
        url = f"{mirror.rstrip('/')}/{model.name}/{file.name}" if mirror else file.url
        partial = _partial(model, file)
        try:
            served_hash = _fetch(url, partial, functools.partial(progress, file.name))
        except requests.RequestException as error:
            raise UserError(
                f"Cannot fetch {url} ({error}). Run the command again to continue. Or get {model.title} "
                f"from {model.page} by other means, then run `had-studio download {model.name} --from PATH`, "
                f"which puts it in {model.folder}."
            ) from error
        except OSError as error:
            raise _unwritable(model, error) from error
        _accept(partial, model.folder / file.name, file.sha256 or served_hash, url)


def adopt(model: Published, source: Path) -> None:
    """Copy in what the user fetched: the model's one file, or a folder laid out like its repository."""
    places = {
        file: source if source.is_file() and len(model.files) == 1 else source / file.name
        for file in model.files
    }
    if absent := [str(place) for place in places.values() if not place.is_file()]:
        raise UserError(f"{model.title} also needs {', '.join(absent)}. Get it from {model.page}.")
    for file, place in places.items():
        partial = _partial(model, file)
        try:
            shutil.copyfile(place, partial)
        except OSError as error:
            raise _unwritable(model, error) from error
        _accept(partial, model.folder / file.name, file.sha256, str(place))


def _partial(model: Published, file: RemoteFile) -> Path:
    path = model.folder / f"{file.name}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(model, error) from error
    return path


def _unwritable(model: Published, error: OSError) -> UserError:
    return UserError(
        f"Cannot store {model.title} in {model.folder} ({error}). It needs {model.size}: free some space, "
        "or set HAD_STUDIO_MODELS to another folder."
    )


def _fetch(url: str, partial: Path, progress: Callable[[int, int | None], None]) -> str:
    """Complete `partial`, and return the SHA-256 that the server announced, if any."""
    done = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={done}-"} if done else {})}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        # The Hugging Face hub names a large file's hash while it redirects to it.
        tags = "".join(each.headers.get("X-Linked-Etag", "") for each in (*response.history, response))
        announced = found[0] if (found := re.search("[0-9a-f]{64}", tags)) else ""
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return announced
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise requests.RequestException("the server sent a web page instead of the file")
        done = done if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        size = done + int(length) if (length := response.headers.get("Content-Length")) else None
        with partial.open("ab" if done else "wb") as file:
            for chunk in response.iter_content(_CHUNK):
                done += file.write(chunk)
                progress(done, size)
    return announced


def _accept(partial: Path, path: Path, sha256: str, source: str) -> None:
    if sha256:
        with partial.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if not found.startswith(sha256):
            partial.unlink()
            raise UserError(f"{source} has the SHA-256 {found}, where {sha256} was expected. Fetch it again.")
    partial.replace(path)
