"""Steering a run and editing its result, through the trainer's commands."""

import numpy as np
import pytest
import torch
from builders import floor_cameras, quick_config, random_splats
from builders import orbit as level_cameras
from test_trainer import of_type, watched

from had_app.errors import UserError
from had_app.multiview.backdrop import joined
from had_app.raster.render import render
from had_app.scene.camera import up_direction
from had_app.scene.photos import Photo
from had_app.splats.ply import read_ply
from had_app.splats.splats import splats_from_points
from had_app.training import edits as e
from had_app.training import messages as m
from had_app.training.fit import Target
from had_app.training.paths import orbit, through
from had_app.training.poses import Region, novel_targets
from had_app.training.provenance import floaters, generated_shares
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")


def obey(trainer, *commands):
    for command in commands:
        trainer.send(command)
    trainer.wait()
    return trainer.outline


def splats_of(trainer):
    return trainer.snapshot().result().splats.to(CPU)


@pytest.fixture
def paused(demo, run, device):
    """Just after the first round."""
    with Trainer(demo, quick_config(device=device.type), run, paused=True) as trainer:
        obey(trainer, m.Resume(until=20))
        yield trainer


def supervising(outline):
    return novel_targets(outline.poses, outline.views, outline.config, CPU)


def test_poses_can_be_added_pinned_disabled_and_deleted(paused, demo, run):
    outline = obey(
        paused,
        m.AddPose(demo.cameras[2]),
        m.ChangePose(1, enabled=False),
        m.DeletePose(2),
        m.ChangePose(3, pinned=True),
    )
    assert (
        list(outline.poses) == [1, 3, 4, 5] and outline.views[5].step == 20 and len(supervising(outline)) == 3
    )
    after = obey(paused, m.DeletePose(2), m.Resume())
    assert all(after.poses[number].camera is outline.poses[number].camera for number in (1, 3, 5))
    assert [after.views[number].step for number in (1, 3, 5)] == [18, 36, 36]
    assert [view.step for view in run.state(CPU).earlier[5]] == [20]


def test_a_views_own_threshold_regions_and_references(paused, demo, run):
    names = (demo.photos[8].name, demo.photos[0].name)
    regions = (Region(0, 0, 0.5, 1, keep=True), Region(0, 0, 0.25, 1, keep=False))
    outline = obey(paused, m.ChangePose(1, references=names), m.ChangePose(1, threshold=1.0, regions=regions))
    assert outline.views[1].references == names
    keep = supervising(outline)[0].keep
    assert keep[:, 24:48].all() and keep.sum() == 24 * len(keep)
    assert run.record().poses[1].regions == regions
    assert obey(paused, m.ChangePose(1, camera=demo.cameras[1])).poses[1].regions == ()


def test_settings_change_in_mid_run_and_a_finished_run_trains_longer(paused, run):
    outline = obey(
        paused,
        m.Configure(candidates=2, mask={"fusion": "weighted"}, loss={"novel_weight": 0.5}),
        m.RunRound(),
    )
    assert {(view.step, len(view.candidates)) for view in outline.views.values()} == {(20, 2)}
    obey(paused, m.Resume(), m.Configure(steps=60))
    obey(paused, m.Configure(steps=90))
    assert (
        run.record().step == 90
        and run.config().loss.novel_weight == 0.5
        and '"step": 90' in run.metrics.read_text()
    )


@pytest.mark.parametrize(
    "command",
    [
        m.Configure(threshold=2),
        m.Configure(prior="os:system"),
        m.ChangePose(1, threshold=float("nan")),
        m.ChangePose(1, references=("../held-out.jpg",)),
        m.AddPose(floor_cameras()[0].posed(np.eye(3), np.full(3, np.nan))),
        e.Crop((0, 0, float("inf")), (1, 0, 0, 0), (1, 1, 1)),
        e.SetUpright((0, 0, 0)),
    ],
)
def test_a_bad_command_is_refused_at_once(demo, run, command):
    with Trainer(demo, quick_config(), run, paused=True) as trainer:
        with pytest.raises(UserError):
            trainer.send(command)
        assert trainer.wait().phase == "paused"


def test_undoing_a_round_takes_back_what_it_taught(demo, run):
    with Trainer(
        demo, quick_config(prior="plugins:MagentaSquare", scorer="none"), run, paused=True
    ) as trainer:
        obey(trainer, m.Resume(until=18))
        before = splats_of(trainer)
        first = obey(trainer, m.Resume(until=30))
        assert first.undoable_round == 18 and len(first.views) == 4
        assert not obey(trainer, m.Pause(), m.UndoRound()).views
        assert torch.equal(splats_of(trainer).sh_dc, before.sh_dc)
        assert not obey(trainer, m.Resume(until=30)).views
        second = obey(trainer, m.Resume(until=40))
        undone = obey(trainer, m.RunRound(), m.Pause()) and obey(trainer, m.UndoRound())
        assert undone.views == second.views and undone.undoable_round is None


def test_edits_are_undone_redone_saved_and_outlast_training(paused, demo, run):
    whole, erase = splats_of(paused), e.Erase(demo.cameras[4], (0.3, 0.2), (0.7, 0.8))
    crop = e.Crop((0, 0, 0), (1, 0, 0, 0.3), (1.2, 1.2, 1.2))
    obey(paused, erase, crop)
    edited = splats_of(paused)
    assert len(edited) == (~erase.contains(whole) & crop.contains(whole)).sum() > 100
    obey(paused, m.Undo(), m.Undo())
    assert torch.equal(splats_of(paused).means, whole.means)
    obey(paused, m.Redo(), m.Redo(), m.Redo())
    assert torch.equal(splats_of(paused).means, edited.means)

    obey(paused, m.Resume())
    exported = read_ply(run.ply, demo.frame)
    inner = e.Erase(erase.camera, (0.35, 0.28), (0.65, 0.72))
    assert inner.contains(exported).sum() <= 0.02 * inner.contains(whole).sum()
    assert e.Crop(crop.centre, crop.wxyz, (1.201,) * 3).contains(exported).all()
    assert len(run.state(CPU).snapshot().splats) == len(exported)
    obey(paused, m.Undo(), m.Undo(), e.SetUpright((0, 1, 0)), m.Redo())
    assert len(splats_of(paused)) == 1500 and run.record().edits == [e.SetUpright((0, 1, 0))]


def floor_splats():
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 40)] * 2, [0]), axis=-1).reshape(-1, 3)
    return splats_from_points(grid, np.full_like(grid, 0.5), sh_degree=0, opacity=0.95, scale=0.7)


def floor_photos():
    return [Photo("", camera, torch.zeros(3, 48, 64, dtype=torch.uint8)) for camera in floor_cameras()]


def test_floaters_are_found_and_the_surface_is_not():
    haze = random_splats(30, degree=0, spread=0.1, size=0.01)
    haze.opacity_logits.fill_(-1.5)
    haze.means[:] += torch.tensor([0.5, 0, 1.5])
    found = floaters(joined(floor_splats(), haze), floor_photos())
    assert found[-30:].all() and not found[:-30].any()


def test_provenance_follows_the_pixels_that_are_kept():
    splats, photos = floor_splats(), floor_photos()[:1] * 2
    elsewhere = photos[0].camera.posed(
        photos[0].camera.rotation, photos[0].camera.position + np.array([0, 1.6, 0])
    )
    seen, generated = (
        torch.tensor(camera.project(splats.means.numpy())[2]) for camera in (photos[0].camera, elsewhere)
    )
    view = Target(elsewhere, photos[0].pixels, torch.ones(48, 64))
    loss = quick_config(loss={"full_share_gap": 0}).loss
    shares = generated_shares(splats, photos, [view], loss)
    assert shares[generated & ~seen].median() == 1 and shares[seen & ~generated].median() == 0
    assert 0.2 < shares[seen & generated].median() < 0.5
    masked = Target(elsewhere, view.pixels, 0 * view.keep)
    assert generated_shares(splats, photos, [masked], loss).nan_to_num().max() == 0


def test_up_is_found_from_the_floor_and_from_level_cameras():
    np.testing.assert_allclose(e.surface_normal(floor_splats(), floor_cameras()[0]), (0, 0, 1), atol=0.03)
    with pytest.raises(UserError, match="not flat"):
        e.surface_normal(random_splats(3000, spread=0.5, size=0.03), floor_cameras()[0])
    assert up_direction(level_cameras(5))[2] > 0.97


def test_paths_pass_their_keyframes_and_orbits_face_the_scene(demo):
    keyframes = demo.cameras[::4]
    path = through(keyframes, 200)
    for key in keyframes:
        assert min(np.linalg.norm(key.position - camera.position) for camera in path) < 0.01
    splats = splats_from_points(demo.points, demo.colors, sh_degree=0, opacity=0.9, scale=2)
    for cameras in (demo.cameras, demo.cameras[3:5]):
        loop = orbit(cameras, up_direction(cameras), 40)
        assert min(render(splats, camera).alpha.mean() for camera in loop[::5]) > 0.8
        assert (
            np.linalg.norm(np.diff([camera.position for camera in [*loop, loop[0]]], axis=0), axis=1).max()
            < 0.2
        )


def test_a_mask_that_rejects_everything_is_reported(demo, run):
    trainer, events = watched(demo, quick_config(threshold=1.0), run)
    with trainer:
        trainer.wait()
    assert "Every generated pixel is masked" in of_type(events, m.Notice)[0].text
