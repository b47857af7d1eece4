"""A sparse point cloud that stands in for structure from motion."""

from typing import Any

import numpy as np
import tracer
import trimesh
from cameras import Camera
from jaxtyping import UInt8
from numpy.random import Generator


def sparse_cloud(
    rng: Generator, scene: Any, cameras: list[Camera], photos: list[UInt8[np.ndarray, "h w 3"]], count: int
) -> trimesh.PointCloud:
    """Surface points that at least two of the cameras see, with their mean colour in those photos."""
    hits = []
    for camera in cameras:
        rays = camera.directions(rng.random((2 * count // len(cameras), 2)) * (camera.width, camera.height))
        hits.append(camera.origin + rays * tracer.distances(scene, camera.origin, rays)[:, None])
    points = np.concatenate(hits)
    colours, views = np.zeros_like(points), np.zeros(len(points))
    for camera, photo in zip(cameras, photos, strict=True):
        pixels, offsets = camera.project(points), points - camera.origin
        ranges = np.linalg.norm(offsets, axis=1)
        seen = np.abs(tracer.distances(scene, camera.origin, offsets / ranges[:, None]) - ranges) < 1e-3
        seen &= ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(1)
        x, y = pixels[seen].astype(int).T
        colours[seen] += photo[y, x]
        views += seen
    kept = rng.permutation(np.flatnonzero(views >= 2))[:count]
    return trimesh.PointCloud(points[kept], np.round(colours[kept] / views[kept, None]).astype(np.uint8))
