"""The points that splats start from: the scene's own, stereo matches, and guesses in the gaps.

Blank walls, and whatever only one photo sees, have no matches but still need splats. A gap that joins a
plane continues it. Any other goes as far back as its surroundings allow, since a guess that is too near
hides the scene from other viewpoints, and one that is too far does little harm.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import binary_opening, gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from had_app.multiview.patchmatch import STRIDE
from had_app.multiview.planes import Plane, find_planes
from had_app.multiview.stereo import Matches, grid_edges, match_photos, stereo_points
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.scene.points import spread_over

_MAX_PHOTOS = 24
"""Stereo uses no more than these. Captures with more have enough points of their own."""
_GUESSES = 48
"""Along a photo's longest side."""
_MIN_POINTS, _NEIGHBOURS = 24, 100
_FAR_PERCENTILE = 90
_CLEARANCE, _STRAYS = 0.85, 0.005
_COVER = 1.5
"""In multiples of the guesses' spacing."""
_ON_PLANE, _MIN_CELLS = 0.03, 60
_STEP_COST = 0.004
"""Of crossing a cell, beside the change in colour."""
_RANGE = (0.6, 5.0)
"""Of the depth of its surroundings, within which a plane may be continued."""
_PLANE_REACH = 2
"""A plane claims a gap from this many times as far as any other surface."""


def seed_points(scene: Scene, count: int) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """Points and colours, from the training photos alone. If the scene has `count` points, none are added."""
    if count <= len(scene.points):
        return scene.points, scene.colors
    matches = match_photos(spread_over(scene.photos, _MAX_PHOTOS), scene.points)
    matched, matched_colors = stereo_points(matches, count - len(scene.points))
    points, colors = np.concatenate([scene.points, matched]), [scene.colors, matched_colors]
    eyes = np.array([each.photo.camera.position for each in matches])
    planes, spaces = find_planes(points, eyes), _CLEARANCE * np.quantile(cdist(points, eyes), _STRAYS, axis=0)
    surfaces = {each: _Surface(each.photo.camera, points) for each in matches}
    surfaces = {each: surface for each, surface in surfaces.items() if surface.count >= _MIN_POINTS}
    for each, surface in surfaces.items():
        pixels, depths, spacing = _guess(each, surface, planes)
        guesses = each.photo.camera.unproject(pixels, depths)
        clear = KDTree(points).query(guesses)[0] > 0.7 * spacing * depths / each.photo.camera.fx
        clear &= (cdist(guesses, eyes) > spaces).all(axis=1)  # The photographer stood there.
        clear &= ~surface.covers(pixels, depths, _COVER * spacing)
        for other in (other for other in surfaces.values() if other is not surface):
            clear &= ~other.is_hidden_by(guesses)
        points = np.concatenate([points, guesses[clear]])
        colors.append(each.photo.colors_at(pixels[clear]))
    return points, np.concatenate(colors)


class _Surface:
    """The known points as one camera sees them."""

    def __init__(self, camera: Camera, points: Float[np.ndarray, "n 3"]) -> None:
        pixels, depths, inside = camera.project(points)
        self.count, self._camera = int(inside.sum()), camera
        self._tree, self._depths = KDTree(pixels[inside]), depths[inside]

    def around(self, pixels: Float[np.ndarray, "m 2"], count: int) -> Float[np.ndarray, "m count"]:
        """The depths of the nearest points."""
        return self._depths[self._tree.query(pixels, k=min(count, self.count))[1]]

    def covers(
        self, pixels: Float[np.ndarray, "m 2"], depths: Float[np.ndarray, " m"], reach: float
    ) -> Bool[np.ndarray, " m"]:
        """Whether a known point lies well in front. Then the photo may show that thing's unmatched parts."""
        distances, ids = self._tree.query(pixels, k=8)
        return ((distances < reach) & (self._depths[ids] < _CLEARANCE * depths[:, None])).any(axis=1)

    def is_hidden_by(self, points: Float[np.ndarray, "m 3"]) -> Bool[np.ndarray, " m"]:
        pixels, depths, inside = self._camera.project(points)
        inside[inside] = depths[inside] < _CLEARANCE * np.median(self.around(pixels[inside], 8), axis=1)
        return inside


def _guess(
    matches: Matches, surface: _Surface, planes: Sequence[Plane]
) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"], float]:
    """Evenly spaced places in the photo's gaps, their likely depths, and that spacing in pixels."""
    camera, sure, pixels = matches.photo.camera, matches.votes > 0, matches.pixels.reshape(-1, 2)
    every, gaps = max(1, round(max(sure.shape) / _GUESSES)), np.zeros_like(sure)
    gaps[every // 2 :: every, every // 2 :: every] = True
    gaps = (gaps & ~sure & matches.photo.shows_scene(matches.pixels)).ravel()
    far = np.percentile(surface.around(pixels[gaps], _NEIGHBOURS), _FAR_PERCENTILE, axis=1)

    # Distances grow with changes in colour, so that a gap joins the surface that it looks like.
    colors = matches.photo.colors_at(pixels).reshape(*sure.shape, 3)
    colors, (a, b) = gaussian_filter(colors, (1, 1, 0)).reshape(-1, 3), grid_edges(*sure.shape)
    graph = coo_array((_STEP_COST + np.abs(colors[a] - colors[b]).mean(axis=1), (a, b)), (sure.size,) * 2)

    def distances(cells: Bool[np.ndarray, " cells"]) -> Float[np.ndarray, " n"]:
        return dijkstra(graph, directed=False, indices=np.flatnonzero(cells), min_only=True)[gaps]

    rays = camera.unproject(pixels, np.ones(len(pixels))) - camera.position
    depths, nearest, limits = far.copy(), np.full_like(far, np.inf), np.full_like(far, np.inf)
    uneven = sure.flatten()
    for plane in planes:
        hits = plane.depths(camera.position, rays)
        on, hits = uneven & (np.abs(hits / matches.depths.ravel() - 1) < _ON_PLANE), hits[gaps]
        limits = np.minimum(limits, hits) if plane.bounds_scene else limits
        if on.sum() > _MIN_CELLS:
            uneven &= ~on
            joins = ((away := distances(on)) < nearest) & (hits > _RANGE[0] * far) & (hits < _RANGE[1] * far)
            depths[joins], nearest[joins] = hits[joins], away[joins]
    uneven = binary_opening(uneven.reshape(sure.shape)).ravel()
    depths = np.where(_PLANE_REACH * distances(uneven) < nearest, far, depths)
    return pixels[gaps], np.minimum(depths, limits), every * STRIDE
