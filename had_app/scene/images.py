"""Decoding picture files, whatever their format and depth."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from had_app.errors import UserError
from had_app.scene import limits

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".bmp")
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP")
"""Some of Pillow's other formats run outside programs."""

pillow_heif.register_heif_opener(thumbnails=False)
Image.MAX_IMAGE_PIXELS = limits.PIXELS


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Not yet decoded."""
    try:
        with Image.open(path, formats=_FORMATS) as file:
            limits.require_at_most(file.width * file.height, limits.PIXELS, "pixels", path, "Shrink it.")
            yield file
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} has more than {limits.PIXELS:,} pixels. Shrink it.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read the picture {path} ({cause}). Restore the file.") from error


def read_image(path: Path, side: int) -> tuple[Image.Image, int]:
    """RGB or RGBA as stored, and how many quarter turns anticlockwise make it upright.

    A large picture is shrunk, though not below `side` on its longer side.
    """
    with opened(path) as file:
        scale = min(1.0, side / max(file.size))
        file.draft("RGB", (max(1, round(file.width * scale)), max(1, round(file.height * scale))))
        file.load()
        turns = {8: 1, 3: 2, 6: 3}.get(file.getexif().get(ExifTags.Base.Orientation, 1), 0)
        image = eight_bit(file)
    if (factor := max(image.size) // side) > 1:
        size = max(1, image.width // factor), max(1, image.height // factor)
        image = image.resize(size, Image.Resampling.BOX)
    return image, turns


def eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit grey to white.
        levels = np.asarray(image) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def turned(image: Image.Image, turns: int) -> Image.Image:
    return image.rotate(90 * turns, expand=True)


def fits(size: tuple[int, int], shape: tuple[int, int]) -> bool:
    """Whether one could be a resized copy of the other."""
    return abs(size[0] * shape[1] / (size[1] * shape[0]) - 1) < 0.02 + 1 / min(size)
