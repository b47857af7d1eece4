"""Points for a capture that has poses but none of its own. This uses pycolmap, so call it isolated."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from had_app.isolation import progress
from had_app.scene.camera import Camera

_MAX_MISS = 1.5
"""Pixels from the epipolar line."""
_MAX_RATIO = 0.7
_MIN_SINE = 0.02
_NEIGHBOURS = 3


class _Features(NamedTuple):
    camera: Camera
    rays: Float[np.ndarray, "n 3"]
    descriptors: Float[np.ndarray, "n 128"]


def triangulate(
    cameras: Sequence[Camera], greys: Sequence[UInt8[np.ndarray, "h w"]], threads: int
) -> tuple[Float[np.ndarray, "n 3"], list[Int[np.ndarray, " seen"]]]:
    """The points, and which of them each camera sees."""
    with ThreadPoolExecutor(threads) as pool:
        features = list(pool.map(_features, cameras, greys))
    positions, forwards = (np.array([getattr(c, name) for c in cameras]) for name in ("position", "forward"))
    apart = np.linalg.norm(positions[:, None] - positions, axis=2)
    apart = apart / apart.mean() + np.linalg.norm(forwards[:, None] - forwards, axis=2)
    nearest = np.argsort(apart, kind="stable")[:, 1 : 1 + _NEIGHBOURS]
    points, seen = np.empty((0, 3)), [np.empty(0, int) for _ in cameras]
    for a, b in sorted({(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row}):
        progress("Triangulating first points")
        found = _meet(features[a], features[b])
        for index in (a, b):
            seen[index] = np.append(seen[index], len(points) + np.arange(len(found)))
        points = np.concatenate([points, found])
    return points, seen


def _features(camera: Camera, grey: UInt8[np.ndarray, "h w"]) -> _Features:
    from had_app.scene.native import pycolmap

    options = pycolmap.FeatureExtractionOptions(sift={"peak_threshold": 0.003, "max_num_features": 1500})
    extractor = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu)
    keypoints, described = extractor.extract_from_uint8_array(grey)
    pixels = np.array([(point.x, point.y) for point in keypoints]).reshape(-1, 2)
    rays = np.column_stack([(pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy), np.ones(len(pixels))])
    return _Features(camera, _unit(rays @ camera.rotation.T), _unit(described.data.astype(np.float32)))


def _meet(a: _Features, b: _Features) -> Float[np.ndarray, "n 3"]:
    """Where the rays of clear, mutual matches cross. Only features on the epipolar line compete."""
    baseline = b.camera.position - a.camera.position
    if min(len(a.rays), len(b.rays)) < 2 or not baseline.any():
        return np.empty((0, 3))
    possible = np.abs(_unit(np.cross(a.rays, baseline)) @ b.rays.T) * b.camera.fx < _MAX_MISS
    distances = np.where(possible, 2 - 2 * a.descriptors @ b.descriptors.T, 0.5)
    matches, (best, second) = distances.argmin(axis=1), np.partition(distances, 1, axis=1)[:, :2].T
    clear = (best < _MAX_RATIO**2 * second) & (distances.argmin(axis=0)[matches] == np.arange(len(matches)))
    u, v = a.rays[clear], b.rays[matches[clear]]
    cosine = (u * v).sum(axis=1)
    wide = (1 - cosine**2).clip(1e-12)
    s, t = (u @ baseline - cosine * (v @ baseline)) / wide, (cosine * (u @ baseline) - v @ baseline) / wide
    middles = a.camera.position + (s[:, None] * u + baseline + t[:, None] * v) / 2
    return middles[(s > 0) & (t > 0) & (wide > _MIN_SINE**2)]


def _unit(vectors: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
