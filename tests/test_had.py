"""The method: the planner, references, fusion, and masks that keep hallucinations out of the splats."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import floor_cameras, floor_seen, looking_at, orbit, quick_config
from plugins import SQUARE

from had_app.config import MaskConfig
from had_app.multiview.evidence import warp
from had_app.multiview.query import Queries, Query, Reference
from had_app.presets import changed
from had_app.raster.render import render
from had_app.scene.camera import pose_distance, pose_distances
from had_app.scene.photos import Photo, to_bytes
from had_app.training import messages as m
from had_app.training.fit import Fit
from had_app.training.generator import ViewGenerator
from had_app.training.novel import NovelView
from had_app.training.planner import plan_poses, plan_round
from had_app.training.schedule import novel_share
from had_app.training.trainer import Trainer


def planned(cameras, count, spread, surfaces=((0, 0, 0),) * 3):
    return plan_poses(cameras, count, spread, np.random.default_rng(0), np.array(surfaces, dtype=float))


def test_poses_pass_the_ends_of_a_walk_and_cover_a_survey_grid():
    walk = [looking_at((x, 0, 0), (9, 0, 0)) for x in (1.0, 1.2, 1.4, 1.6)]
    places = np.array([pose.position[0] for pose in planned(walk, 80, 0.3)])
    assert 0.85 < places.min() < 1 and 1.6 < places.max() < 1.75
    grid = [looking_at((x, y, 1), (x + 1e-3, y, 0)) for x in (0, 0.3, 0.6) for y in (0, 0.3, 0.6)]
    poses = planned(grid, 40, 0.25)
    assert all(pose.forward[2] < -0.99 and abs(pose.position[2] - 1) < 0.01 for pose in poses)
    assert all(min(np.linalg.norm(pose.position - photo.position) for pose in poses) < 0.2 for photo in grid)


def test_poses_keep_out_of_surfaces():
    cameras = [looking_at((0, y, 0), (1, y, 0)) for y in (-0.5, 0.5)]
    wall = [(x, 0, z) for x in np.linspace(-1, 1, 21) for z in np.linspace(-1, 1, 21)]
    assert min(abs(pose.position[1]) for pose in planned(cameras, 30, 0.1, wall)) > 0.2


def test_each_round_has_new_poses_further_from_the_photos(demo):
    config = quick_config(rounds={"poses": 60})
    first, last = (list(plan_round(demo, config, index, {}).values()) for index in (0, 1))
    near, far = (pose_distances(poses, demo.cameras).min(axis=1).mean() for poses in (first, last))
    assert far > 1.2 * near
    assert not plan_round(demo, changed(config, rounds={"planner": "fixed"}), 1, {})


def test_photos_that_are_very_close_together_get_fewer_poses(demo):
    close = replace(
        demo, photos=tuple(replace(demo.photos[0], camera=c) for c in planned(demo.cameras[:2], 9, 0.1))
    )
    assert [len(plan_round(scene, quick_config(rounds={"poses": 16}), 0, {})) for scene in (demo, close)] == [
        16,
        6,
    ]


def test_many_or_close_photos_leave_fewer_steps_to_novel_views():
    usual, fixed = quick_config().loss, quick_config(loss={"full_share_gap": 0}).loss
    assert novel_share(usual, 12, 3, gap=2) == novel_share(usual, 12, 9, gap=2) == 0.5
    assert novel_share(usual, 12, 18, gap=2) == novel_share(usual, 12, 9, gap=0.5) == 0.25
    assert novel_share(usual, 1, 9, gap=2) == 0.1
    assert novel_share(fixed, 100, 24, gap=0.1) == 0.5


def test_poses_follow_an_orbit_and_face_its_centre():
    cameras = [camera.posed(camera.rotation, camera.position / 3.16) for camera in orbit(4)]
    poses = planned(cameras, 12, 0.25)
    assert len(poses) == 12
    for pose in poses:
        assert np.linalg.norm(pose.position) == pytest.approx(1, abs=0.03)
        np.testing.assert_allclose(pose.project(np.zeros((1, 3)))[0][0], (32, 24), atol=1)
        assert min(pose_distance(pose, other) for other in cameras + poses if other is not pose) > 0.02


def test_poses_stay_between_parallel_cameras_even_if_one_is_upside_down():
    cameras = [looking_at((0, y, 0), (1, y, 0)) for y in (0.0, 0.2, 0.4, 0.4)]
    cameras[1] = cameras[1].posed(cameras[1].rotation * (-1, -1, 1), cameras[1].position)
    for pose in planned(cameras, 10, 0, [(1, 0, 0)] * 3):
        np.testing.assert_allclose(pose.forward, (1, 0, 0), atol=1e-9)
        assert 0 < pose.position[1] < 0.4 + 1e-9 and abs(pose.position[0]) + abs(pose.position[2]) < 1e-9


def test_a_photo_warped_through_true_depth_shows_the_novel_view():
    novel, source = floor_cameras(3)[:2]
    source = source.resized(96, 72)

    def depth(camera):
        pixels = (
            np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2) + 0.5
        )
        heights = camera.unproject(pixels, np.ones(len(pixels)))[:, 2] - camera.position[2]
        return torch.tensor(-camera.position[2] / heights).float().reshape(camera.height, camera.width)

    truth, seen = (torch.tensor(floor_seen(camera)).float().permute(2, 0, 1) for camera in (novel, source))
    query = Query(
        novel, torch.zeros_like(truth), torch.ones(48, 64), depth(novel), (), torch.zeros(4, 48, 64)
    )
    warped = warp(query, Reference(Photo("a", source, to_bytes(seen)), depth(source), seen - 0.1))
    covered = warped[6] > 0
    assert 0.6 < covered.float().mean() < 1
    assert ((warped[:3] + 1) / 2 - truth)[:, covered].abs().max() < 0.03
    assert ((warped[3:6] + 1) / 2 - 0.1)[:, covered].abs().max() < 0.01
    assert warped[7].abs().max() < 0.05


def test_a_querys_depth_has_no_holes(demo):
    splats = Fit.start(demo, quick_config(), torch.device("cpu")).splats.map(lambda tensor: tensor[:20])
    query = Queries(splats, demo.photos).at(demo.photos[4].camera)
    assert (query.alpha == 0).any() and query.depth.min() > 0.3 and query.depth.max() < 4


def test_fusion_takes_the_lowest_score_and_the_mask_keeps_confidence_above_the_threshold():
    scores = torch.tensor(
        [[[0.01, 0.30, 0.50, 0.25]], [[0.05, 0.09, 0.11, 0.25]], [[0.02, 0.20, 0.60, 0.90]]]
    )
    candidates = torch.arange(3, dtype=torch.uint8)[:, None, None, None].expand(3, 3, 1, 4)
    view = NovelView(orbit()[0], 0, ("a", "b", "c"), candidates[0], candidates[0, 0], candidates, scores)
    mask = MaskConfig()
    assert view.fused(mask).pixels[0, 0].tolist() == [0, 1, 1, 0]
    assert view.keep(0.9, mask)[0].tolist() == [True, True, False, False]
    assert view.keep(0.75, mask)[0].tolist() == [True, True, True, False]
    assert replace(view, scores=None).keep(1.0, mask).all()


@pytest.mark.parametrize(
    ("settings", "count"), [({}, 3), ({"candidates": 5}, 5), ({"candidates": 1}, 1), ({"scorer": "none"}, 1)]
)
def test_candidates_come_from_the_nearest_training_photos(demo, device, settings, count):
    config = quick_config(**settings)
    camera = planned(demo.cameras, 1, 0.1)[0]
    generator = ViewGenerator(config, device)
    view = generator.generate(Fit.start(demo, config, device).queries(), 0, camera)
    nearest = sorted(demo.photos, key=lambda photo: pose_distance(photo.camera, camera))
    assert view.references == tuple(photo.name for photo in nearest[:count])
    assert len(view.candidates.unique(dim=0)) == count
    assert (view.scores is None) == ("scorer" in settings)


@pytest.mark.parametrize(
    ("scorer", "threshold", "stained"),
    [("plugins:FlagMagenta", None, False), ("none", None, True), ("plugins:FlagMagenta", 0.3, True)],
    ids=["masked", "no scorer", "threshold lowered in mid-run"],
)
def test_a_painted_square_stains_the_splats_only_when_unmasked(demo, run, device, scorer, threshold, stained):
    config = quick_config(steps=500, prior="plugins:MagentaSquare", scorer=scorer, device=device.type)
    # The paper's balance, and colours that can change fully within so short a run.
    config = changed(config, loss={"pairing": "sum", "novel_weight": 2.0}, rates={"sh_dc": 0.03})
    with Trainer(demo, config, run, paused=True) as trainer:
        for number in trainer.outline.poses:
            trainer.send(m.ChangePose(number, pinned=True))
        trainer.send(m.Resume(until=200))
        trainer.wait()
        if threshold is not None:
            trainer.send(m.Configure(threshold=threshold))
        trainer.send(m.Resume())
        trainer.wait()
        splats = trainer.snapshot().result().splats
    squares = torch.stack(
        [render(splats, pose.camera).color[:, *SQUARE] for pose in trainer.outline.poses.values()]
    )
    red, green, blue = squares.unbind(1)
    magenta = (torch.minimum(red, blue) - green > 0.3).float().mean().item()
    assert magenta > 0.25 if stained else magenta < 0.002
