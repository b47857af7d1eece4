"""First points for the splats, chosen and coloured by the training photos alone."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from had_app.scene.camera import Camera
from had_app.scene.capture import Capture
from had_app.scene.photos import Photo

_MIN_POINTS = 100
_SCATTERED_POINTS = 2000


def first_points(
    capture: Capture,
    point_ids: Sequence[Int[np.ndarray, " _"] | None],
    photos: Sequence[Photo],
    *,
    whole_capture: bool,
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"], float]:
    """The points that two training photos see, their colours, and their typical depth from the cameras.

    With `whole_capture`, one sighting is enough and the colours are the stored ones.
    """
    points = capture.points
    sightings = np.zeros(len(points))
    colors = np.zeros((len(points), 3))
    seen: list[tuple[Int[np.ndarray, " seen"], Float[np.ndarray, " seen"]]] = []
    for listed, photo in zip(point_ids, photos, strict=True):
        ids = np.arange(len(points)) if listed is None else listed
        pixels, depths, inside = photo.camera.project(points[ids])
        sightings[ids[inside]] += 1
        colors[ids[inside]] += colors_at(photo, pixels[inside])
        seen.append((ids[inside], depths[inside]))
    kept = sightings >= (1 if whole_capture else 2)
    points, colors = points[kept], colors[kept] / sightings[kept, None]
    if whole_capture and capture.colors is not None:
        colors = capture.colors[kept]
    if len(points) >= _MIN_POINTS:
        return points, colors, float(np.median(np.concatenate([depths[kept[ids]] for ids, depths in seen])))

    depths = np.concatenate([depths for _, depths in seen])
    depth = float(np.median(depths)) if len(depths) else _meeting_depth([photo.camera for photo in photos])
    more_points, more_colors = _scatter(photos, depth)
    return np.concatenate([points, more_points]), np.concatenate([colors, more_colors]), depth


def colors_at(photo: Photo, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
    columns, rows = pixels.astype(int).T
    return photo.pixels.numpy()[:, rows, columns].T / 255


def _meeting_depth(cameras: Sequence[Camera]) -> float:
    """How far ahead the cameras' axes come closest, or a few baselines if they do not converge."""
    positions = np.array([camera.position for camera in cameras])
    forwards = np.array([camera.forward for camera in cameras])
    positions, forwards = positions - positions.mean(axis=0), forwards - forwards.mean(axis=0)
    spread = float(np.linalg.norm(positions, axis=1).mean())
    depth = -np.sum(positions * forwards) / max(np.sum(forwards**2), 1e-12)
    return float(depth) if 0.5 * spread < depth < 20 * spread else 4 * spread


def _scatter(
    photos: Sequence[Photo], depth: float
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """With too few real points, start from random ones in front of the cameras."""
    random = np.random.default_rng(0)
    count = -(-_SCATTERED_POINTS // len(photos))
    points, colors = [], []
    for photo in photos:
        pixels = random.random((count, 2)) * (photo.camera.width, photo.camera.height)
        points.append(photo.camera.unproject(pixels, depth * random.uniform(0.7, 1.5, count)))
        colors.append(colors_at(photo, pixels))
    return np.concatenate(points), np.concatenate(colors)
