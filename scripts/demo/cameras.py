"""Pinhole cameras on a hand-held arc. Axes are OpenGL's, and pixel centres are at +0.5."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

VIEWS, ARC_DEGREES = 16, 120
TRAIN_IDS = [0, 2, 4, 6, 8, 9, 11, 13, 15]


@dataclass(frozen=True)
class Camera:
    to_world: Float[np.ndarray, "4 4"]
    width: int
    height: int
    focal: float

    @property
    def origin(self) -> Float[np.ndarray, "3"]:
        return self.to_world[:3, 3]

    def directions(self, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
        x, y = ((pixels - (self.width / 2, self.height / 2)) / self.focal).T
        rays = np.c_[x, -y, -np.ones_like(x)] @ self.to_world[:3, :3].T
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def project(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 2"]:
        """Pixel coordinates, NaN behind the camera."""
        x, y, z = ((points - self.origin) @ self.to_world[:3, :3]).T
        depth = np.where(z < 0, -z, np.nan)[:, None]
        return self.focal * np.c_[x, -y] / depth + (self.width / 2, self.height / 2)


def arc(rng: Generator, subject: Float[np.ndarray, "3"], width: int) -> list[Camera]:
    cameras = []
    for along in np.linspace(-0.5, 0.5, VIEWS):
        azimuth = np.radians(ARC_DEGREES * along + rng.normal(0, 0.8))
        elevation = np.radians(19 + 5 * np.sin(11 * along) + rng.normal(0, 1.2))
        distance = 1.1 - 0.06 * np.cos(8 * along) + rng.normal(0, 0.02)
        back = np.cos(elevation) * np.array([np.sin(azimuth), -np.cos(azimuth), np.tan(elevation)])
        right = np.cross(rng.normal((0, 0, 1), 0.012), back)
        right /= np.linalg.norm(right)
        to_world = np.eye(4)
        to_world[:3] = np.c_[right, np.cross(back, right), back, rng.normal(subject, 0.006) + distance * back]
        cameras.append(Camera(to_world, width, width * 9 // 16, 0.875 * width))
    return cameras
