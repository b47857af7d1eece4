"""More first points, by stereo between the training photos.

A few photos share only some hundred SfM points, and splats that start far from a surface rarely find it.
A wrong point is worse than none, so one is kept only if its window matches well, another photo's own
estimate agrees, and it is part of a larger patch of surface.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from had_app.multiview.patchmatch import RADIUS, STRIDE, WORST, match
from had_app.scene.camera import Camera, nearest_first
from had_app.scene.photos import Photo
from had_app.threads import run_parallel

_MAX_SIDE = 288
_SOURCES = 4
_MAX_COST = 0.5
_MAX_MISS = 1.5
"""Pixels by which a round trip through another photo's depth may miss its start."""
_MIN_ANGLE = np.radians(1.5)
_MIN_PATCH = 30
"""Cells."""


@dataclass(frozen=True, eq=False)
class _DepthMap:
    camera: Camera
    pixels: Float[np.ndarray, "rows columns 2"]
    planes: Float[np.ndarray, "rows columns 3"]
    costs: Float[np.ndarray, "rows columns"]

    @cached_property
    def points(self) -> Float[np.ndarray, "cells 3"]:
        return self.camera.unproject(self.pixels.reshape(-1, 2), 1 / self.planes[..., 0].ravel())


@dataclass(frozen=True, eq=False)
class Matches:
    """One photo's depths, on a grid."""

    photo: Photo
    """At the size that was matched."""
    pixels: Float[np.ndarray, "rows columns 2"]
    depths: Float[np.ndarray, "rows columns"]
    votes: Int[np.ndarray, "rows columns"]
    """How many other photos confirm each depth. Where none does, it means nothing."""


def match_photos(photos: Sequence[Photo], known: Float[np.ndarray, "known 3"]) -> list[Matches]:
    """The `known` points give the search its start and range."""
    photos = [photo.shrunk_to(_MAX_SIDE) for photo in photos]
    cameras = [photo.camera for photo in photos]
    greys = np.stack([_padded_grey(photo) for photo in photos])
    orders = (nearest_first(camera, cameras) for camera in cameras)
    neighbours = [[j for j in order if j != i][:_SOURCES] for i, order in enumerate(orders)]
    maps: dict[int, _DepthMap] = {}

    def estimate(worker: int, workers: int) -> None:
        for i in range(worker, len(photos), workers):
            sources = [cameras[j] for j in neighbours[i]]
            maps[i] = _estimate(cameras[i], greys[i], sources, greys[neighbours[i]], known)

    run_parallel(estimate, len(photos))
    found = []
    for i, (photo, others) in enumerate(zip(photos, neighbours, strict=True)):
        own, votes = maps[i], np.sum([_agrees(maps[i], maps[j]) for j in others], axis=0)
        kept = _in_large_patches(own, (own.costs < _MAX_COST) & (votes > 0)) & photo.shows_scene(own.pixels)
        found.append(Matches(photo, own.pixels, 1 / own.planes[..., 0], votes * kept))
    return found


def stereo_points(
    matches: Sequence[Matches], budget: int
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """About `budget` points and their colours."""
    # A surface that several photos agree on is in each of their maps, so each gives fewer of its points.
    odds = [(each.votes > 0) / (1.0 + each.votes) for each in matches]
    scale = budget / max(sum(each.sum() for each in odds), 1)
    random, points, colors = np.random.default_rng(0), [], []
    for each, chances in zip(matches, odds, strict=True):
        chosen = random.random(chances.shape) < scale * chances
        points.append(each.photo.camera.unproject(each.pixels[chosen], each.depths[chosen]))
        colors.append(each.photo.colors_at(each.pixels[chosen]))
    return np.concatenate(points), np.concatenate(colors)


def grid_edges(rows: int, columns: int) -> tuple[Int[np.ndarray, " edges"], Int[np.ndarray, " edges"]]:
    """Each pair of neighbouring cells, numbered row by row."""
    ids = np.arange(rows * columns).reshape(rows, columns)
    return np.append(ids[:, 1:], ids[1:]), np.append(ids[:, :-1], ids[:-1])


def _padded_grey(photo: Photo) -> Float[np.ndarray, "side side"]:
    grey = gaussian_filter(photo.pixels.numpy().mean(axis=0) / 255, 0.6).astype(np.float32)
    return np.pad(grey, [(0, _MAX_SIDE - side) for side in grey.shape])


def _estimate(
    camera: Camera,
    grey: Float[np.ndarray, "side side"],
    sources: Sequence[Camera],
    source_greys: Float[np.ndarray, "s side side"],
    known: Float[np.ndarray, "known 3"],
) -> _DepthMap:
    ticks = (np.arange(RADIUS, side - RADIUS, STRIDE) + 0.5 for side in (camera.width, camera.height))
    pixels = np.stack(np.meshgrid(*ticks), axis=-1)
    planes, costs = np.zeros((*pixels.shape[:2], 3), np.float32), np.full(pixels.shape[:2], WORST)
    places, depths, inside = camera.project(known)
    if not inside.any():
        planes[..., 0] = 1
        return _DepthMap(camera, pixels, planes, costs)
    planes[..., 0] = 1 / depths[inside][KDTree(places[inside]).query(pixels)[1]]
    from_pixel = np.eye(4)
    from_pixel[:3, :3] = np.linalg.inv(camera.intrinsics)
    projections = [
        source.intrinsics @ (source.camera_from_world @ camera.world_from_camera @ from_pixel)[:3]
        for source in sources
    ]
    sizes = np.array([(source.width, source.height) for source in sources], dtype=np.int64)
    nearest = 2 / float(np.percentile(depths[inside], 2))
    match(
        grey, source_greys, sizes, np.array(projections, np.float32), float(camera.fx), nearest, planes, costs
    )
    return _DepthMap(camera, pixels, planes, costs)


def _agrees(own: _DepthMap, other: _DepthMap) -> Bool[np.ndarray, "rows columns"]:
    if not other.costs.size:
        return np.zeros(own.costs.shape, dtype=bool)
    points = own.points
    there, _, inside = other.camera.project(points)
    there = np.where(inside[:, None], there, 0)
    cells = (
        ((there - RADIUS - 0.5) / STRIDE).round().astype(int).clip(0, np.array(other.costs.shape[::-1]) - 1)
    )
    x, y = cells.T
    plane = other.planes[y, x]
    closeness = plane[:, 0] + (plane[:, 1:] * (there - other.pixels[y, x])).sum(axis=1)
    back = own.camera.project(other.camera.unproject(there, 1 / closeness.clip(1e-9)))[0]
    sights = [points - each.camera.position for each in (own, other)]
    cosine = (sights[0] * sights[1]).sum(axis=1) / np.linalg.norm(sights, axis=2).prod(axis=0)
    returns = np.linalg.norm(back - own.pixels.reshape(-1, 2), axis=1) < _MAX_MISS
    return (inside & returns & (other.costs[y, x] < _MAX_COST) & (cosine < np.cos(_MIN_ANGLE))).reshape(
        own.costs.shape
    )


def _in_large_patches(
    depths: _DepthMap, good: Bool[np.ndarray, "rows columns"]
) -> Bool[np.ndarray, "rows columns"]:
    """Chance matches come in specks; surfaces continue from cell to cell."""
    (a, b), closeness = grid_edges(*good.shape), depths.planes[..., 0].ravel()
    joined = good.ravel()[a] & good.ravel()[b] & (np.abs(closeness[a] - closeness[b]) < 0.04 * closeness[a])
    graph = coo_array((np.ones(joined.sum()), (a[joined], b[joined])), shape=(good.size, good.size))
    labels = connected_components(graph, directed=False)[1]
    return good & (np.bincount(labels)[labels] >= _MIN_PATCH).reshape(good.shape)
