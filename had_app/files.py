"""Writing files so that a crash or a full disk never leaves half of one."""

import io
import os
from pathlib import Path

from PIL import Image

from had_app.errors import UserError


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, or leave it as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Removing it first means that a link planted under this name is never followed.
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Choose a writable place with free space."
        ) from error


def png_bytes(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "png", compress_level=2)
    return buffer.getvalue()


def write_png(path: Path, image: Image.Image) -> None:
    write_atomically(path, png_bytes(image))
