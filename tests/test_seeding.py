"""First points from stereo, and the backdrop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import looking_at, quick_config
from scipy.spatial import KDTree

from had_app.multiview.backdrop import make_backdrop
from had_app.multiview.seeding import seed_points
from had_app.multiview.stereo import stereo_points
from had_app.raster.render import render
from had_app.resources import DEMO_SCENE
from had_app.scene.load import load_scene
from had_app.training.fit import Fit

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scene():
    return load_scene(DEMO_SCENE, max_side=240, train_views=9)


def test_stereo_finds_the_true_surfaces_from_a_few_points(scene):
    """The demo's points were cast onto its real geometry, so those that stereo was not given can judge it."""
    points, _ = stereo_points(scene.photos, scene.points[:100], 30_000)
    assert 20_000 < len(points) < 33_000
    camera = scene.photos[4].camera
    (found, found_depths, a) = camera.project(points)
    (true, true_depths, b) = camera.project(scene.points[100:])
    # True points include those that this camera sees only through something else.
    b[b] = true_depths[b] < 1.03 * true_depths[b][KDTree(true[b]).query(true[b], k=6)[1]].min(axis=1)
    distances, nearest = KDTree(found[a]).query(true[b], k=4)
    misses = np.abs(found_depths[a][nearest] / true_depths[b, None] - 1).min(axis=1)[distances[:, 3] < 2]
    assert len(misses) > 0.7 * b.sum() and np.median(misses) < 0.005 and np.mean(misses < 0.03) > 0.9


def test_unrelated_or_blank_photos_give_no_matches(scene):
    noise = torch.randint(
        256, (9, 3, 135, 240), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )
    for pixels in (noise, torch.zeros_like(noise)):
        photos = [replace(photo, pixels=each) for photo, each in zip(scene.photos, pixels, strict=True)]
        assert len(stereo_points(photos, scene.points, 30_000)[0]) < 100


def test_seeds_cover_every_photo_and_are_only_added_when_points_are_few(scene):
    few = replace(scene, points=scene.points[:100], colors=scene.colors[:100])
    assert seed_points(few, 100)[0] is few.points
    points, colors = seed_points(few, 5000)
    assert colors.shape == points.shape and 0 <= colors.min() < colors.max() <= 1
    for camera in (photo.camera.shrunk_to(12) for photo in scene.photos):
        places, _, inside = camera.project(points)
        assert len(np.unique(places[inside].astype(int), axis=0)) > 0.95 * camera.width * camera.height


def test_the_backdrop_covers_every_direction_and_counts_towards_the_budget(demo):
    config = quick_config(max_splats=5000)
    backdrop = make_backdrop(demo, config, CPU)
    for target in np.random.default_rng(0).normal(size=(8, 3)):
        picture = render(backdrop, looking_at((0, 0, 0), target, focal=30.0))
        assert picture.alpha.min() > 0.95 and picture.color.min() > 0.1 and picture.depth.min() > 5
    assert len(Fit.start(demo, config, CPU).splats) + len(backdrop) == 5000
    assert make_backdrop(demo, quick_config(max_splats=5000, splats={"backdrop": False}), CPU) is None
