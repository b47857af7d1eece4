"""The points that splats start from: the scene's own, stereo matches, and cautious guesses in the gaps."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from had_app.multiview.stereo import stereo_points
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.scene.photos import Photo
from had_app.scene.points import spread_over

_MAX_PHOTOS = 24
"""Stereo uses no more than these. Captures with more have enough points of their own."""
_GRID = 36
"""Guesses along a photo's longest side."""
_NEIGHBOURS = 24
_FAR_PERCENTILE = 85
_CLEARANCE = 0.85


def seed_points(scene: Scene, count: int) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """Points and colours, from the training photos alone. If the scene has `count` points, none are added."""
    if count <= len(scene.points):
        return scene.points, scene.colors
    photos = spread_over(scene.photos, _MAX_PHOTOS)
    matched, matched_colors = stereo_points(photos, scene.points, count - len(scene.points))
    sure = np.concatenate([scene.points, matched])
    guessed, guessed_colors = _fill_gaps(photos, sure)
    return np.concatenate([sure, guessed]), np.concatenate([scene.colors, matched_colors, guessed_colors])


class _Surface:
    """The known points as one camera sees them. Places are in units of the grid."""

    def __init__(self, camera: Camera, points: Float[np.ndarray, "n 3"]) -> None:
        self.camera = camera.shrunk_to(_GRID)
        places, depths, inside = self.camera.project(points)
        self.count, self._tree, self._depths = int(inside.sum()), KDTree(places[inside]), depths[inside]

    def around(
        self, places: Float[np.ndarray, "m 2"], count: int
    ) -> tuple[Float[np.ndarray, "m count"], Float[np.ndarray, "m count"]]:
        """The distances and depths of the nearest points."""
        distances, ids = self._tree.query(places, k=count)
        return distances, self._depths[ids]


def _fill_gaps(
    photos: Sequence[Photo], sure: Float[np.ndarray, "sure 3"]
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """Blank walls, and whatever only one photo sees, have no matches but still need splats.

    A guess that is too near hides the scene from other viewpoints, and one that is too far does little harm.
    So each goes as far back as its surroundings allow, and is dropped if any photo would see it in front.
    """
    surfaces = {photo: _Surface(photo.camera, sure) for photo in photos}
    surfaces = {photo: surface for photo, surface in surfaces.items() if surface.count >= _NEIGHBOURS}
    points, colors = [np.empty((0, 3))], [np.empty((0, 3))]
    for photo, surface in surfaces.items():
        places, small = surface.camera.pixel_centres(), photo.shrunk_to(_GRID)
        distances, depths = surface.around(places, _NEIGHBOURS)
        gaps = (distances[:, 2] > 0.75) & small.shows_scene(places)
        guesses = surface.camera.unproject(places[gaps], np.percentile(depths[gaps], _FAR_PERCENTILE, axis=1))
        clear = np.ones(len(guesses), dtype=bool)
        for other in (other for other in surfaces.values() if other is not surface):
            there, depth, inside = other.camera.project(guesses)
            clear[inside] &= depth[inside] > _CLEARANCE * np.median(other.around(there[inside], 8)[1], axis=1)
        points.append(guesses[clear])
        colors.append(small.colors_at(places[gaps][clear]))
    return np.concatenate(points), np.concatenate(colors)
