"""The coordinates that training works in.

The input is shifted so that its points surround the origin, and scaled so that their typical depth from
the cameras is 1. Settings then mean the same in any units. There is no rotation, so orientations and
spherical harmonics are the same in both frames.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from had_app.scene.camera import Camera


@dataclass(frozen=True)
class Frame:
    """input = origin + unit * working."""

    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    unit: float = 1.0

    @staticmethod
    def around(points: Float[np.ndarray, "n 3"], depth: float) -> "Frame":
        return Frame(tuple(np.median(points, axis=0).tolist()), depth)

    def points_from_input(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return (points - self.origin) / self.unit

    def points_to_input(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return points.astype(np.float64) * self.unit + self.origin

    def camera_from_input(self, camera: Camera) -> Camera:
        return camera.posed(camera.rotation, self.points_from_input(camera.position))
