"""The `paper` and `official` presets, and the settings behind the paper's ablations."""

import numpy as np
import pytest
import torch
from builders import floor_points, orbit, quick_config, write_colmap

from had_app.config import MaskConfig
from had_app.errors import UserError
from had_app.presets import changed, load_preset
from had_app.raster.render import render
from had_app.resources import DEMO_SCENE
from had_app.scene.load import open_scene
from had_app.scene.splits import choose_split
from had_app.training import messages as m
from had_app.training.fit import Fit, Target
from had_app.training.generator import ViewGenerator
from had_app.training.loss import photometric_loss
from had_app.training.novel import NovelView
from had_app.training.schedule import round_steps
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")


def small(preset, **settings):
    quick = {"steps": 40, "max_side": 64, "max_splats": 800, "device": "cpu", "train_views": 9}
    return changed(load_preset(preset), **quick | settings)


def test_the_official_schedule():
    assert round_steps(load_preset("official")) == [3000, *range(6000, 20000, 2000)]
    assert round_steps(load_preset("paper"))[0] == 0


def test_the_dl3dv_split(tmp_path):
    split = choose_split(tmp_path, [False] * 300, 9, "dl3dv")
    assert split.train_ids == list(range(0, 265, 33))
    assert (len(split.test_ids), split.test_ids[:3]) == (73, [1, 5, 9])
    assert (len(split.target_ids), split.target_ids[:3]) == (109, [2, 4, 7])


def test_reconfusions_split_file_decides_when_there_is_one(shared):
    scene = open_scene(shared / "scenes/eval/mip360_garden", small("official"))
    assert (len(scene.photos), len(scene.held_out), len(scene.targets)) == (9, 24, 152)


def test_only_official_takes_anything_from_the_whole_capture(tmp_path):
    write_colmap(tmp_path)
    (tmp_path / "train_test_split_3.json").write_text('{"train_ids": [0, 1, 2], "test_ids": [5]}')
    official, paper = (open_scene(tmp_path, small(preset, train_views=3)) for preset in ("official", "paper"))
    ids = np.linalg.norm(official.points[:, None] - floor_points(), axis=2).argmin(axis=1)
    assert set(ids % 6) == {5, 0, 1, 2} and (official.colors == (1, 0, 1)).all()
    assert official.frame.unit == 1 and official.camera_radius == pytest.approx(1.1 * 0.6)
    assert paper.colors[:, 1].min() > 0.05
    assert not any(load_preset(name).data.whole_capture for name in ("cpu", "gpu", "paper"))
    assert all(load_preset(name).rounds.planner != "walk" for name in ("cpu", "gpu", "paper"))


@pytest.mark.parametrize("preset", ["paper", "official"])
def test_a_preset_runs_with_the_published_models(tiny, run, preset):
    config = small(
        preset, published=tiny, threshold=0.1, rounds={"poses": 2, "at": [0.0, 0.5]}, train_views=3
    )
    with Trainer(open_scene(DEMO_SCENE, config), config, run) as trainer:
        assert trainer.wait().phase == "finished"
    assert {view.step for view in run.state(CPU).views.values()} == {20}
    assert run.config() == config


def test_poses_walk_to_the_spare_cameras_except_those_that_the_user_moved(run):
    config = small(
        "official", prior="plugins:Identity", scorer="none", train_views=4, rounds={"stride": 0.15}
    )
    scene = open_scene(DEMO_SCENE, config)
    trainer, walked = Trainer(scene, config, run), []
    trainer.subscribe(
        lambda e: isinstance(e, m.Outline) and 5 in e.views and walked.append(e.views[5].camera)
    )
    trainer.send(m.ChangePose(1, camera=(own := scene.photos[1].camera)))
    with trainer:
        trainer.wait()
    gaps = [np.linalg.norm(camera.position - scene.targets[4].position) for camera in dict.fromkeys(walked)]
    assert len(gaps) == 8 and gaps == sorted(gaps, reverse=True) and gaps[0] > 0.1 and gaps[-1] < 1e-9
    assert trainer.outline.poses[1].camera is own


def test_a_walk_needs_spare_cameras(demo, run):
    with pytest.raises(UserError, match="no spare cameras"):
        Trainer(demo, quick_config(rounds={"planner": "walk"}), run)


def test_weighted_fusion_and_the_kinds_of_mask():
    scores = torch.tensor([[[0.0, 0.10, 0.125, 0.0]], [[0.5, 0.20, 0.500, 0.5]]])
    candidates = torch.tensor([30, 120], dtype=torch.uint8)[:, None, None, None].expand(2, 3, 1, 4)
    alpha = torch.tensor([[255, 255, 128, 127]], dtype=torch.uint8)
    view = NovelView(orbit()[0], 0, ("a", "b"), candidates[0], alpha, candidates, scores)
    weighted = view.fused(MaskConfig(fusion="weighted"))
    assert weighted.pixels[0, 0, 0] == 60 and weighted.scores[0, 0] == pytest.approx(1 / 6)
    assert view.keep(0.9, MaskConfig(kind="soft"))[0].tolist() == pytest.approx([1, 0.5, 0.25, 1], abs=1e-5)
    assert view.keep(0.9, MaskConfig(kind="none")).all()
    assert view.keep(0.8, MaskConfig(min_alpha=0.5))[0].tolist() == [1, 1, 1, 0]


def test_the_first_of_two_stages_is_a_whole_plain_run(demo):
    two = quick_config(steps=60, rounds={"first_stage": 0.5}, splats={"sh_every": 0.1})
    fits = [
        Fit.start(demo, config, CPU) for config in (two, quick_config(steps=30, splats={"sh_every": 0.2}))
    ]
    for fit in fits:
        fit.advance_to(30)
    assert torch.equal(fits[0].splats.means, fits[1].splats.means)
    assert round_steps(two) == [39, 48]


def test_the_papers_loss_sums_a_photo_and_a_novel_view(demo):
    fit = Fit.start(demo, small("paper"), CPU)
    novel = Target(demo.photos[0].camera, demo.photos[8].pixels)
    image = render(fit.splats, novel.camera).color
    novel_loss = photometric_loss(image, demo.photos[8].image, ssim_share=0.5, padding="valid")
    photo_loss = Fit.start(demo, small("paper"), CPU).advance()
    assert fit.advance([novel]) == pytest.approx(photo_loss + novel_loss)


def test_sampled_references_vary_and_differ_from_each_other(demo):
    config = quick_config(
        prior="plugins:Identity", scorer="plugins:FlagMagenta", rounds={"references": "sampled"}
    )
    generator, queries = ViewGenerator(config, CPU), Fit.start(demo, config, CPU).queries()
    draws = {generator.generate(queries, step, demo.photos[4].camera).references for step in range(8)}
    assert len(draws) > 3 and all(len(set(draw)) == 3 for draw in draws)
