"""The most that a scene may hold. Each is checked before the work that it would make slow."""

from pathlib import Path

from had_app.errors import UserError

PHOTOS = 10_000
UNPOSED_PHOTOS = 500
PIXELS = 250_000_000
POINTS = 20_000_000
MODEL_BYTES = 4_000_000_000
"""For a COLMAP file or a PLY."""
TABLE_BYTES = 100_000_000
"""For a JSON or NumPy file of poses."""
VIDEO_SECONDS = 1200


def require_at_most(count: float, limit: int, things: str, source: Path, remedy: str) -> None:
    if count > limit:
        raise UserError(f"{source} has {count:,.0f} {things}, and the limit is {limit:,}. {remedy}")


def require_size(path: Path, limit: int) -> None:
    require_at_most(path.stat().st_size, limit, "bytes", path, "Export a smaller part of the scene.")
