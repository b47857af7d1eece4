"""The coordinates that training works in.

The input is shifted so that its points surround the origin, and scaled so that their typical depth from
the cameras is 1. Settings then mean the same in any units. There is no rotation, so orientations and
spherical harmonics are the same in both frames.
"""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from had_app.scene.camera import Camera

_MAX_ORIGIN = 1000
"""In working units. Further out, float32 positions would be coarser than a tenth of a pixel."""


@dataclass(frozen=True)
class Frame:
    """input = origin + unit * working."""

    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    unit: float = 1.0

    @staticmethod
    def around(points: Float[np.ndarray, "n 3"], depth: float) -> "Frame":
        return Frame(tuple(np.median(points, axis=0).tolist()), depth)

    @property
    def offset(self) -> Float[np.ndarray, "3"]:
        """What files of 32-bit positions leave out of the input's coordinates. Usually nothing."""
        if np.abs(self.origin).max() <= _MAX_ORIGIN * self.unit:
            return np.zeros(3)
        return np.round(self.origin, max(0, -math.floor(math.log10(self.unit))))

    def points_from_input(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return (points - self.origin) / self.unit

    def points_to_input(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return points.astype(np.float64) * self.unit + self.origin

    def camera_from_input(self, camera: Camera) -> Camera:
        return camera.posed(camera.rotation, self.points_from_input(camera.position))
