"""First points for the splats, chosen and coloured by the training photos alone."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from had_app.errors import UserError
from had_app.isolation import Report, isolated
from had_app.scene.camera import Camera, meeting_depth
from had_app.scene.capture import Capture
from had_app.scene.photos import Photo, to_image
from had_app.scene.triangulation import triangulate
from had_app.threads import THREADS

_MIN_POINTS = 100
_SCATTERED_POINTS = 2000
_MAX_POINTS = 400_000
"""Of a cloud that does not say which photo sees what, since each photo must then project all of it."""
_MAX_TRIANGULATED_PHOTOS, _TRIANGULATION_SIDE = 48, 480

Item = TypeVar("Item")
Sightings = Sequence[Int[np.ndarray, " _"] | None]


class FirstPoints(NamedTuple):
    points: Float[np.ndarray, "n 3"]
    colors: Float[np.ndarray, "n 3"]
    depth: float
    """Their typical depth from the cameras."""


def first_points(
    capture: Capture,
    point_ids: Sightings,
    photos: Sequence[Photo],
    whole_capture: bool,
    report: Report | None,
) -> FirstPoints:
    """The capture's points that two training photos see, or else points triangulated from those photos.

    With `whole_capture`, one sighting is enough and the colours are the stored ones.
    """
    found = _seen(capture.points, point_ids, photos, whole_capture, capture.colors if whole_capture else None)
    if len(found.points) >= _MIN_POINTS:
        return found
    few = spread_over(photos, _MAX_TRIANGULATED_PHOTOS)
    few = [photo.shrunk_to(_TRIANGULATION_SIDE) for photo in few]
    task = [p.camera for p in few], [np.array(to_image(p.pixels).convert("L")) for p in few], THREADS
    failure = f"Cannot triangulate points for {capture.source} ({{cause}}). Add a point cloud to the scene."
    more = _seen(*isolated(triangulate, *task, failure=failure, patience=300, report=report), few)
    found = more if len(more.points) > len(found.points) else found
    if len(found.points) >= _MIN_POINTS:
        return found
    cameras = [photo.camera for photo in photos]
    depth = found.depth if len(found.points) >= 10 else _guessed_depth(cameras)
    points, colors = _scatter(photos, depth)
    if (
        not len(found.points)
        and not np.sum([c.project(points)[2] for c in cameras], axis=0).max(initial=0) > 1
    ):
        raise UserError(
            f"No two cameras in {capture.source} look at the same place, so depth cannot be recovered. "
            "Add photos that overlap, or check that the poses are camera-to-world."
        )
    return FirstPoints(np.concatenate([found.points, points]), np.concatenate([found.colors, colors]), depth)


def spread_over(photos: Sequence[Item], most: int) -> list[Item]:
    return [photos[index] for index in np.unique(np.linspace(0, len(photos) - 1, most).round().astype(int))]


def _seen(
    points: Float[np.ndarray, "n 3"],
    point_ids: Sightings,
    photos: Sequence[Photo],
    once_is_enough: bool = False,
    stored_colors: Float[np.ndarray, "n 3"] | None = None,
) -> FirstPoints:
    sightings, depths, colors = np.zeros(len(points)), np.zeros(len(points)), np.zeros((len(points), 3))
    finite = (np.abs(points) < 1e15).all(axis=1)
    everything = np.flatnonzero(finite)[:: len(points) // _MAX_POINTS + 1]
    for listed, photo in zip(point_ids, photos, strict=True):
        ids = everything if listed is None else listed[finite[listed]]
        pixels, distances, inside = photo.camera.project(points[ids])
        inside[inside] = photo.shows_scene(pixels[inside])
        sightings[ids[inside]] += 1
        depths[ids[inside]] += distances[inside]
        colors[ids[inside]] += photo.colors_at(pixels[inside])
    kept = sightings >= (1 if once_is_enough else 2)
    colors = colors[kept] / sightings[kept, None] if stored_colors is None else stored_colors[kept]
    depth = float(np.median(depths[kept] / sightings[kept])) if kept.any() else 0.0
    return FirstPoints(points[kept], colors, depth)


def _guessed_depth(cameras: Sequence[Camera]) -> float:
    """Where the cameras' axes meet, or a few baselines ahead if they do not."""
    positions = np.array([camera.position for camera in cameras])
    spread = float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean())
    depth = meeting_depth(cameras)
    return depth if 0.5 * spread < depth < 20 * spread else 4 * spread


def _scatter(
    photos: Sequence[Photo], depth: float
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """With too few real points, start from random ones in front of the cameras."""
    random = np.random.default_rng(0)
    count = -(-_SCATTERED_POINTS // len(photos))
    points, colors = [], []
    for photo in photos:
        pixels = random.random((count, 2)) * (photo.camera.width, photo.camera.height)
        pixels = pixels[photo.shows_scene(pixels)]
        points.append(photo.camera.unproject(pixels, depth * random.uniform(0.7, 1.5, len(pixels))))
        colors.append(photo.colors_at(pixels))
    return np.concatenate(points), np.concatenate(colors)
