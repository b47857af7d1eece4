"""First points from stereo and planes, haze, and the backdrop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import looking_at, quick_config
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial import KDTree

from had_app.multiview.backdrop import joined, make_backdrop
from had_app.multiview.planes import find_planes
from had_app.multiview.seeding import seed_points
from had_app.multiview.stereo import match_photos, stereo_points
from had_app.raster.render import render
from had_app.raster.weights import render_haze
from had_app.resources import DEMO_SCENE
from had_app.scene.frame import Frame
from had_app.scene.load import Scene, load_scene
from had_app.scene.photos import Photo
from had_app.splats.splats import splats_from_points
from had_app.training.fit import Fit, Target

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scene():
    return load_scene(DEMO_SCENE, max_side=240, train_views=9)


def test_stereo_finds_the_true_surfaces_from_a_few_points(scene):
    """The demo's points were cast onto its real geometry, so those that stereo was not given can judge it."""
    points, _ = stereo_points(match_photos(scene.photos, scene.points[:100]), 30_000)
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
        assert len(stereo_points(match_photos(photos, scene.points), 30_000)[0]) < 100


def test_seeds_cover_every_photo_and_are_only_added_when_points_are_few(scene):
    few = replace(scene, points=scene.points[:100], colors=scene.colors[:100])
    assert seed_points(few, 100)[0] is few.points
    points, colors = seed_points(few, 5000)
    assert colors.shape == points.shape and 0 <= colors.min() < colors.max() <= 1
    for camera in (photo.camera.shrunk_to(12) for photo in scene.photos):
        places, _, inside = camera.project(points)
        assert len(np.unique(places[inside].astype(int), axis=0)) > 0.95 * camera.width * camera.height


@pytest.mark.parametrize("size", [(16, 16), (1200, 16), (16, 400)])
def test_blank_photos_of_any_shape_are_seeded(scene, size):
    blank = torch.zeros(3, *size[::-1], dtype=torch.uint8)
    photos = tuple(Photo("", camera.resized(*size), blank) for camera in scene.cameras[:3])
    points, colors = seed_points(replace(scene, photos=photos), 10_000)
    assert len(points) == len(colors) >= len(scene.points) and np.isfinite(points).all()


def test_planes_are_found_and_only_the_floor_bounds_the_scene():
    random = np.random.default_rng(0)
    floor = random.uniform(-2, 2, (3000, 3)) * (1, 1, 0)
    table = random.uniform(-0.5, 0.5, (1000, 3)) * (1, 1, 0) + (0, 0, 0.6)
    bush = random.normal((1, 1, 1.5), 0.25, (500, 3))
    eyes = np.array([(3.0, 0, 2), (0, -3, 2)])
    planes = find_planes(np.concatenate([floor, table, bush]), eyes)
    assert [plane.bounds_scene for plane in planes] == [True, False]
    rays = np.array([(0.0, 0, -1), (0, 0, 1)])
    assert np.allclose([plane.depths(eyes[0], rays) for plane in planes], [(2, np.inf), (1.4, np.inf)], 1e-2)
    assert find_planes(bush, eyes) == find_planes(floor[:5], eyes) == []


def test_a_floor_is_continued_where_it_is_blank(tmp_path):
    """It is seen at a slant, and only a patch in its middle has any texture."""
    random, photos = np.random.default_rng(0), []
    texture = np.pad(3 * gaussian_filter(random.normal(size=(100, 100)), 1.5), 1).clip(-0.5, 0.5)
    for y, z in ((-0.3, 0.8), (-0.1, 1.0), (0.1, 0.8), (0.3, 1.0)):
        camera = looking_at((1.0, y, z), width=160, height=120, focal=170.0)
        rays = camera.unproject(camera.pixel_centres(), np.ones(160 * 120)) - camera.position
        hits = camera.position - rays * camera.position[2] / rays[:, 2:]
        grey = 128 + 250 * map_coordinates(texture, 51 + 125 * hits[:, :2].T, order=1)
        photos.append(Photo(str(y), camera, torch.tensor(grey).byte().view(1, 120, 160).repeat(3, 1, 1)))
    known = random.uniform(-0.3, 0.3, (50, 3)) * (1, 1, 0)
    points, _ = seed_points(Scene(tmp_path, Frame(), tuple(photos), known, np.zeros((50, 3)), 160), 3000)
    beyond = points[np.abs(points[:, :2]).max(axis=1) > 0.5]
    assert len(beyond) > 500 and np.mean(np.abs(beyond[:, 2]) < 0.02) > 0.95


def test_haze_is_the_spread_in_depth_and_training_thins_it(demo):
    camera = looking_at((3, 0, 0))

    def haze_of(*depths):
        points = np.array([(3 - depth, 0, 0) for depth in depths])
        splats = splats_from_points(points, np.ones_like(points), sh_degree=0, opacity=0.5, scale=1)
        splats.log_scales.fill_(-1)
        return render_haze(splats, camera)[0][24, 32].item()

    # The weights are 2/3 and 1/3, so the means of depth and of its inverse are 2 and 3/4.
    assert haze_of(2, 2) < 0.011 and haze_of(1, 4) == pytest.approx(0.5**0.5, rel=0.03)
    hazes = []
    for penalty in (0, 0.1):
        fit = Fit.start(demo, quick_config(steps=200, loss={"haze_penalty": penalty}), CPU)
        fit.advance_to(200)
        hazes.append(render_haze(fit.splats, demo.cameras[4])[0].mean())
    assert hazes[1] < 0.9 * hazes[0]


def test_the_backdrop_covers_every_direction_and_counts_towards_the_budget(demo):
    config = quick_config(max_splats=5000)
    backdrop = make_backdrop(demo, config, CPU)
    for target in np.random.default_rng(0).normal(size=(8, 3)):
        picture = render(backdrop, looking_at((0, 0, 0), target, focal=30.0))
        assert picture.alpha.min() > 0.95 and picture.color.min() > 0.1 and picture.depth.min() > 5
    assert len(Fit.start(demo, config, CPU).splats) + len(backdrop) == 5000
    assert make_backdrop(demo, quick_config(max_splats=5000, splats={"backdrop": False}), CPU) is None


def test_surfaces_keep_their_colour_when_the_backdrop_is_cropped_away(demo):
    darkening = []
    for novel in ([], [Target.of(demo.photos[0])]):
        fit = Fit.start(demo, quick_config(steps=500, max_splats=5000), CPU)
        for _ in range(500):
            fit.advance(novel)
        whole, bare = (
            render(splats, demo.cameras[4]).color for splats in (joined(fit.splats, fit.backdrop), fit.splats)
        )
        darkening.append(1 - bare.mean() / whole.mean())
    assert darkening[0] > 0.1 and darkening[1] < 0.04
