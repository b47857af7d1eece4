"""A run outlives kills, moves, later releases and its scene, and one from a stranger does no harm."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from builders import quick_config, write_transforms
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from test_trainer import of_type, train, watched

from had_app import api
from had_app.cli.main import main
from had_app.errors import UserError
from had_app.scene.load import load_scene
from had_app.splats.optimiser import Optimiser
from had_app.training import edits as e
from had_app.training import messages as m
from had_app.training.run import Run
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")
VERSION_1 = Path(__file__).parent / "runs/version-1"
QUICK = {"steps": 20, "max_side": 64, "max_splats": 400, "prior": "none"}


def test_kills_at_random_moments():
    script = Path(__file__).parents[1] / "benchmarks/kills.py"
    assert "identical" in subprocess.check_output(
        [sys.executable, script, "--kills", "3"], text=True, timeout=300
    )


def test_a_run_of_format_version_1_opens_whole_and_continues(tmp_path):
    run = Run(shutil.copytree(VERSION_1, tmp_path / "version-1") / "run")
    state = run.state(CPU)
    record, pose = state.record, state.record.poses[1]
    assert (record.step, list(record.poses), len(record.keyframes), len(state.earlier[1])) == (
        40,
        [1, 3],
        2,
        1,
    )
    assert (pose.pinned, pose.threshold, len(pose.regions), run.config().threshold) == (True, 0.8, 1, 0.85)
    assert list(map(type, record.edits + record.undone)) == [e.Erase, e.Crop, e.SetUpright, e.RemoveGenerated]
    api.open_run(run.folder).export(tmp_path / "a.ply", upright=False)
    assert (tmp_path / "a.ply").read_bytes() == run.ply.read_bytes()
    assert main(["train", str(run.folder)]) == 0
    assert run.record().step == 60 and run.record().edits[1:] == record.edits[1:]


def test_a_run_moves_with_its_scene_and_works_without_it(tmp_path, capsys):
    api.train(write_transforms(tmp_path / "a/scene"), tmp_path / "a/run", **QUICK)
    run = Run((tmp_path / "a").rename(tmp_path / "b") / "run")
    assert main(["train", str(run.folder), "--steps", "25"]) == 0

    scene = (tmp_path / "b/scene").rename(tmp_path / "elsewhere")
    assert main(["render", str(run.folder), "--to", str(tmp_path / "a.mp4"), "--frames", "3"]) == 0
    assert main(["train", str(run.folder), "--steps", "30"]) == 1
    assert "NEW_PLACE --out" in capsys.readouterr().err
    with Trainer(run.absent_scene(), run.config(), run) as trainer:
        trainer.send(m.Configure(steps=40))
        trainer.send(e.Crop((0, 0, 0), (1, 0, 0, 0), (0.3, 0.3, 0.3)))
        assert trainer.wait().step == 25
    assert 0 < len(run.state(CPU).snapshot().splats) < 300
    assert main(["train", str(scene), "--out", str(run.folder)]) == 0
    assert run.record().step == 40 and run.scene_path() == scene


def test_a_dataset_is_refused_once_the_photos_have_changed(tmp_path):
    result = api.train(write_transforms(tmp_path / "scene"), tmp_path / "run", **QUICK)
    shutil.copyfile(tmp_path / "scene/images/0.png", tmp_path / "scene/images/1.png")
    with pytest.raises(UserError, match="other photos"):
        result.export(tmp_path / "a.zip")


def test_a_run_is_not_scored_on_another_split(demo, run):
    train(demo, quick_config(prior="none"), run, until=5)
    with pytest.raises(UserError, match="other photos"):
        run.evaluate(load_scene(demo.path, max_side=96, train_views=3), CPU)


def test_opening_a_finished_run_leaves_its_splats_alone(demo, run):
    train(demo, quick_config(prior="none"), run)
    run.ply.write_text("cleaned in another program")
    assert train(demo, run.config(), run) == b"cleaned in another program"


@pytest.mark.parametrize("share", [0.01, 1])
def test_non_finite_splats_are_reported_and_never_saved(demo, run, monkeypatch, share):
    before, update = train(demo, quick_config(prior="none"), run, until=40), Optimiser.update

    def spoil(self, gradients, rates, count):
        update(self, gradients, rates, count)
        if count == 55:
            self.splats.means[: int(share * len(self.splats))] = float("nan")

    monkeypatch.setattr(Optimiser, "update", spoil)
    trainer, events = watched(demo, run.config(), run)
    if share == 1:
        with pytest.raises(UserError, match="no longer finite"), trainer:
            trainer.wait()
        assert run.record().step == 40 and run.ply.read_bytes() == before
    else:
        with trainer:
            trainer.wait()
        assert "15 splats were no longer finite" in of_type(events, m.Notice)[0].text
        assert run.state(CPU).optimiser.splats.is_finite().all()


def test_links_in_a_strangers_run_are_not_written_through(demo, run, tmp_path):
    train(demo, quick_config(prior="none"), run, until=5)
    (victim := tmp_path / "victim").write_text("mine")
    for name in ("splats.ply", "metrics.json", ".checkpoint.safetensors.partial", ".lock"):
        (run.folder / name).unlink(missing_ok=True)
        (run.folder / name).symlink_to(victim)
    with pytest.raises(UserError, match="is a link"):
        Trainer(demo, run.config(), run)
    (run.folder / ".lock").unlink()
    with Trainer(demo, run.config(), run) as trainer:
        assert trainer.wait().phase == "finished"
    assert victim.read_text() == "mine"


@pytest.mark.parametrize("key", ["splats.wxyz", "second_moments.means", "edits.marks", "views.0.scores"])
def test_a_checkpoint_with_a_wrong_shape_never_reaches_the_kernels(tmp_path, key):
    run = Run(shutil.copytree(VERSION_1 / "run", tmp_path / "run"))
    with safe_open(VERSION_1 / "run/checkpoint.safetensors", "pt") as file:
        tensors, header = load_file(VERSION_1 / "run/checkpoint.safetensors"), file.metadata()
    save_file(tensors | {key: tensors[key][:1].clone()}, run.checkpoint, header)
    with pytest.raises(UserError, match="is damaged"):
        run.state(CPU)
