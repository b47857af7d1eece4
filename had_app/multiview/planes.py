"""Finding floors, walls and table tops among points, so that they can be continued past the last match."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

_MOST_POINTS, _MOST_PLANES = 6000, 12
_NEIGHBOURS, _TRIES, _REFITS = 24, 200, 4
_MIN_POINTS = 60
_THICKNESS = 0.008
"""Of a point's distance from the nearest camera."""
_FRINGE = 4
"""Points within this many thicknesses are the plane's own noise, which must not make a second one."""
_MIN_COSINE = 0.85
_LARGE_SHARE, _STRAY_SHARE = 0.04, 0.02


@dataclass(frozen=True, eq=False)
class Plane:
    normal: Float[np.ndarray, "3"]
    offset: float
    bounds_scene: bool
    """It is large, and next to nothing lies behind it."""

    def depths(self, eye: Float[np.ndarray, "3"], rays: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """In multiples of each ray, and infinite where it misses."""
        with np.errstate(all="ignore"):
            depths = (self.offset - self.normal @ eye) / (rays @ self.normal)
        return np.where(depths > 0, depths, np.inf)


def find_planes(points: Float[np.ndarray, "n 3"], eyes: Float[np.ndarray, "cameras 3"]) -> list[Plane]:
    """By RANSAC, the largest first. A point counts if it and its neighbours lie along the plane."""
    if len(points) < _MIN_POINTS:
        return []
    random = np.random.default_rng(0)
    points = random.permutation(points)[:_MOST_POINTS]
    margins = _THICKNESS * KDTree(eyes).query(points)[0].clip(1e-9)
    patches = points[KDTree(points).query(points, k=_NEIGHBOURS)[1]]
    normals, offsets = _fitted(patches, np.ones(patches.shape[:2]))
    free, planes = np.ones(len(points), dtype=bool), list[Plane]()

    def members(normal: Float[np.ndarray, "m 3"], offset: Float[np.ndarray, " m"]) -> Bool[np.ndarray, "m n"]:
        near = np.abs(normal @ points.T - offset[:, None]) < margins
        return near & (np.abs(normal @ normals.T) > _MIN_COSINE) & free

    while len(planes) < _MOST_PLANES and free.any():
        tries = random.choice(np.flatnonzero(free), _TRIES)
        on = max(members(normals[tries], offsets[tries]), key=np.count_nonzero)
        for _ in range(_REFITS):
            normal, offset = _fitted(points[None], (on / margins)[None] + 1e-12)
            on = members(normal, offset)[0]
        if on.sum() < _MIN_POINTS:
            break
        side = np.sign(eyes @ normal[0] - offset)
        heights = side[0] * (points @ normal[0] - offset) / margins
        free &= np.abs(heights) > _FRINGE
        behind = heights < -_FRINGE
        bounds = (side == side[0]).all() and on.mean() > _LARGE_SHARE and behind.mean() < _STRAY_SHARE
        planes.append(Plane(normal[0], float(offset[0]), bool(bounds)))
    return planes


def _fitted(
    points: Float[np.ndarray, "m n 3"], weights: Float[np.ndarray, "m n"]
) -> tuple[Float[np.ndarray, "m 3"], Float[np.ndarray, " m"]]:
    """The normal and offset of the plane through each set of points."""
    centres = (weights[..., None] * points).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    arms = weights[..., None] * (points - centres[:, None])
    normals = np.linalg.eigh(arms.swapaxes(1, 2) @ arms)[1][..., 0]
    return normals, (normals * centres).sum(axis=1)
