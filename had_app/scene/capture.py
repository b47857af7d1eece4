"""What every format's reader returns: a capture in the input's own coordinates, with no photo opened yet."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from had_app.errors import UserError
from had_app.scene.camera import Camera


@dataclass(frozen=True, eq=False)
class Lens:
    """How a distorted photo becomes a pinhole one."""

    shape: tuple[int, int]
    """The width and height at which it was calibrated."""
    grid: Float[np.ndarray, "knots knots 2"]
    """From corner to corner of the pinhole picture: where each knot is in the photo, from -1 to 1."""


@dataclass(frozen=True, eq=False)
class Shot:
    """One photo on disk and the camera that took it."""

    name: str
    path: Path
    camera: Camera
    """Without distortion, at the calibrated size. The file may since have been resized."""
    lens: Lens | None = None
    point_ids: Int[np.ndarray, " seen"] | None = None
    """The rows of `Capture.points` that this photo sees, if the format records that."""
    mask: Path | None = None
    upright: bool = False
    """Whether the pose is known to have been solved with the EXIF rotation applied."""
    transparent_is_empty: bool = False
    for_testing: bool = False
    """Whether the capture itself sets this photo aside."""


@dataclass(frozen=True, eq=False)
class Capture:
    source: Path
    """The file or folder that the cameras came from, for messages."""
    shots: tuple[Shot, ...]
    points: Float[np.ndarray, "points 3"] = field(default_factory=lambda: np.empty((0, 3)))
    colors: Float[np.ndarray, "points 3"] | None = None
    """As stored, so held-out photos have had a part in them."""
    notes: tuple[str, ...] = ()


def check_camera(camera: Camera, name: str, source: Path) -> None:
    with np.errstate(all="ignore"):
        valid = (
            (np.abs(camera.to_array()) < 1e15).all()
            and min(camera.width, camera.height) > 0
            and 0.02 < camera.fx / camera.width < 1000
            and 0.02 < camera.fy / camera.height < 1000
            and max(abs(camera.cx) / camera.width, abs(camera.cy) / camera.height) < 100
            and np.allclose(camera.rotation.T @ camera.rotation, np.eye(3), atol=1e-2)
            and np.linalg.det(camera.rotation) > 0
        )
    if not valid:
        raise UserError(
            f"The camera of {name} in {source} is not valid: it needs finite numbers, a positive size, a "
            "focal length in pixels, and a pure rotation. Remove that photo's entry or solve the poses again."
        )
