"""Pinhole cameras.

Axes are OpenCV's: x right, y down, z forward. The centre of the top-left pixel is (0.5, 0.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Camera:
    world_from_camera: Float[np.ndarray, "4 4"]
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        """Its columns are the camera's right, down and forward directions."""
        return self.world_from_camera[:3, :3]

    @property
    def forward(self) -> Float[np.ndarray, "3"]:
        return self.world_from_camera[:3, 2]

    @property
    def camera_from_world(self) -> Float[np.ndarray, "4 4"]:
        return rigid(self.rotation.T, -self.rotation.T @ self.position)

    @property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    @property
    def vertical_fov(self) -> float:
        """In radians."""
        return float(2 * np.arctan(self.height / (2 * self.fy)))

    def posed(self, rotation: Float[np.ndarray, "3 3"], position: Float[np.ndarray, "3"]) -> Self:
        return replace(self, world_from_camera=rigid(rotation, position))

    def resized(self, width: int, height: int) -> Self:
        x, y = width / self.width, height / self.height
        return replace(
            self, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y, width=width, height=height
        )

    def with_side(self, side: int) -> Self:
        """The same view with `side` pixels on its longer side."""
        scale = side / max(self.width, self.height)
        return self.resized(max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def shrunk_to(self, max_side: int) -> Self:
        return self.with_side(min(max_side, max(self.width, self.height)))

    def pixel_centres(self) -> Float[np.ndarray, "h*w 2"]:
        """Row by row."""
        return np.indices((self.height, self.width))[::-1].reshape(2, -1).T + 0.5

    def project(
        self, points: Float[np.ndarray, "n 3"]
    ) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
        """Pixel coordinates, depths, and which points are in the frame."""
        local = (points - self.position) @ self.rotation
        depths = local[:, 2]
        with np.errstate(all="ignore"):
            pixels = local[:, :2] / depths[:, None] * (self.fx, self.fy) + (self.cx, self.cy)
        inside = (depths > 0) & ((pixels >= 0) & (pixels < (self.width, self.height))).all(axis=1)
        return pixels, depths, inside

    def unproject(
        self, pixels: Float[np.ndarray, "n 2"], depths: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, "n 3"]:
        rays = np.column_stack([(pixels - (self.cx, self.cy)) / (self.fx, self.fy), np.ones(len(pixels))])
        return (rays * depths[:, None]) @ self.rotation.T + self.position

    def to_array(self) -> Float[np.ndarray, "22"]:
        lens = (self.fx, self.fy, self.cx, self.cy, self.width, self.height)
        return np.concatenate([self.world_from_camera.ravel(), lens])

    @classmethod
    def from_array(cls, values: Float[np.ndarray, "22"]) -> Self:
        fx, fy, cx, cy, width, height = values[16:].tolist()
        return cls(values[:16].reshape(4, 4).copy(), fx, fy, cx, cy, int(width), int(height))


def rigid(
    rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, "3"]
) -> Float[np.ndarray, "4 4"]:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def pose_distances(rows: Sequence[Camera], columns: Sequence[Camera]) -> Float[np.ndarray, "rows columns"]:
    """The distance between two positions plus the angle between the orientations, in radians."""
    a, b = (np.array([camera.world_from_camera[:3] for camera in cameras]) for cameras in (rows, columns))
    cosines = (a[:, :, :3].reshape(-1, 9) @ b[:, :, :3].reshape(-1, 9).T - 1) / 2
    return np.linalg.norm(a[:, None, :, 3] - b[:, :, 3], axis=2) + np.arccos(cosines.clip(-1, 1))


def pose_distance(a: Camera, b: Camera) -> float:
    return pose_distances([a], [b]).item()


def usual_gap(cameras: Sequence[Camera]) -> float:
    """The mean pose distance from a camera to its two nearest neighbours."""
    return float(np.sort(pose_distances(cameras[:: len(cameras) // 100 + 1], cameras))[:, 1:3].mean())


def turned_towards(a: Camera, b: Camera, share: float) -> Float[np.ndarray, "3 3"]:
    """The orientation `share` of the shortest way from a's to b's."""
    start = Rotation.from_matrix(a.rotation)
    return (start * (start.inv() * Rotation.from_matrix(b.rotation)) ** share).as_matrix()


def meeting_depth(cameras: Sequence[Camera]) -> float:
    """How far ahead the cameras' axes come closest. It is negative if they diverge, and 0 if parallel."""
    positions, forwards = np.array([(camera.position, camera.forward) for camera in cameras]).swapaxes(0, 1)
    positions, forwards = positions - positions.mean(axis=0), forwards - forwards.mean(axis=0)
    return float(-np.sum(positions * forwards) / max(np.sum(forwards**2), 1e-12))


def up_direction(cameras: Sequence[Camera]) -> Float[np.ndarray, "3"]:
    """People hold cameras level, so up is square to every camera's right. Where that leaves it open, as when
    all face one way, the pictures' mean up decides, and on a survey flight it is where they look from."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(2, 0, 1)
    guess = -down.mean(axis=0)
    guess = guess if np.linalg.norm(guess) > 0.3 else -forward.mean(axis=0)
    up = np.linalg.solve(right.T @ right / len(cameras) + 0.02 * np.eye(3), guess)
    return up / np.linalg.norm(up) if up.any() else -down[0]


def nearest_first(target: Camera, cameras: Sequence[Camera]) -> list[int]:
    """Indices of `cameras`, by pose distance from `target`."""
    return pose_distances([target], cameras)[0].argsort(kind="stable").tolist()
