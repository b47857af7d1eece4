"""The export formats' names. This imports nothing heavy, so that the command line can check them at once."""

from pathlib import Path
from typing import Literal

from had_app.errors import UserError

Format = Literal["ply", "compressed-ply", "splat", "spz", "sog", "glb", "html", "cameras", "dataset"]

SUFFIXES: dict[Format, str] = {
    "ply": ".ply",
    "compressed-ply": ".compressed.ply",
    "splat": ".splat",
    "spz": ".spz",
    "sog": ".sog",
    "glb": ".glb",
    "html": ".html",
    "cameras": ".cameras.glb",
    "dataset": ".zip",
}


def format_of(path: Path) -> Format:
    if fitting := [name for name, suffix in SUFFIXES.items() if path.name.lower().endswith(suffix)]:
        return fitting[-1]
    raise UserError(
        f"Cannot tell the format of {path}. End it in {', '.join(SUFFIXES.values())}, or pass --format."
    )
