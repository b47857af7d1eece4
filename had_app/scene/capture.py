"""What every format's reader returns: a capture in the input's own coordinates, with no photo opened yet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from had_app.scene.camera import Camera


@dataclass(frozen=True)
class Lens:
    """A distorting camera model, in COLMAP's terms."""

    model: str
    params: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Shot:
    """One photo on disk and the camera that took it."""

    name: str
    path: Path
    camera: Camera
    """As calibrated. The file may since have been resized."""
    lens: Lens | None = None
    point_ids: Int[np.ndarray, " seen"] | None = None
    """The rows of `Capture.points` that this photo sees, if the format records that."""


@dataclass(frozen=True, eq=False)
class Capture:
    source: Path
    """The file or folder that the cameras came from, for messages."""
    shots: tuple[Shot, ...]
    points: Float[np.ndarray, "points 3"]
    colors: Float[np.ndarray, "points 3"] | None = None
    """As stored, so held-out photos have had a part in them."""
