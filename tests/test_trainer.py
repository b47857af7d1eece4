"""The trainer's interface, and the run folder that it keeps."""

import json
from dataclasses import replace

import pytest
import torch
from builders import quick_config

from had_app import threads
from had_app.errors import UserError
from had_app.training import messages as m
from had_app.training import trainer as trainer_module
from had_app.training.edits import Crop
from had_app.training.run import Run
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")


def watched(scene, config, run, **options):
    trainer, events = Trainer(scene, config, run, **options), []
    trainer.subscribe(events.append)
    return trainer, events


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]


def train(scene, config, run, until=None):
    with Trainer(scene, config, run, paused=True) as trainer:
        trainer.send(m.Resume(until))
        trainer.wait()
    return run.ply.read_bytes()


def test_a_whole_run_learns_the_scene(demo, run, device):
    trainer, events = watched(demo, quick_config(steps=400, max_splats=6000, device=device.type), run)
    with trainer:
        progress = trainer.wait()
    assert (progress.phase, progress.step, progress.splats) == ("finished", 400, 6000)
    views = dict.fromkeys(view for event in of_type(events, m.Outline) for view in event.views.values())
    assert [view.step for view in views] == [120] * 4 + [240] * 4
    (finished,) = of_type(events, m.Finished)
    assert finished.evaluation.mean.psnr > 22
    assert run.evaluate(demo, device).mean.psnr == pytest.approx(finished.evaluation.mean.psnr, abs=0.01)
    assert json.loads(run.metrics.read_text())["held_out"]["mean"]["psnr"] == finished.evaluation.mean.psnr


def test_cpu_runs_repeat_exactly_with_any_number_of_threads(demo, tmp_path, monkeypatch):
    config = quick_config(prior="plugins:Identity", scorer="plugins:FlagMagenta")
    first = train(demo, config, Run(tmp_path / "a"))
    monkeypatch.setattr(threads, "THREADS", 3)
    assert train(demo, config, Run(tmp_path / "b")) == first
    assert train(demo, replace(config, seed=1), Run(tmp_path / "c")) != first


@pytest.mark.parametrize(
    "stop", [9, 18, 25], ids=["before a refinement", "as a round starts", "between rounds"]
)
def test_stopping_and_continuing_changes_nothing(demo, tmp_path, stop):
    broken = Run(tmp_path / "broken")
    train(demo, quick_config(), broken, until=stop)
    assert broken.state(CPU).record.step == stop
    assert train(demo, broken.config(), broken) == train(demo, quick_config(), Run(tmp_path / "whole"))


def test_no_prior_changes_nothing_else(demo, tmp_path):
    runs = [(quick_config(prior=prior), Run(tmp_path / prior)) for prior in ("builtin", "none")]
    assert train(demo, *runs[0], until=18) == train(demo, *runs[1], until=18)
    assert train(demo, *runs[0]) != train(demo, *runs[1])


def test_held_out_photos_do_not_affect_the_splats(demo, tmp_path):
    blind = replace(demo, held_out=(), unused=())
    assert train(blind, quick_config(), Run(tmp_path / "a")) == train(
        demo, quick_config(), Run(tmp_path / "b")
    )


def test_the_threshold_changes_the_very_next_step(demo, tmp_path):
    def next_step(threshold):
        config = quick_config(
            prior="plugins:MagentaSquare", scorer="plugins:FlagMagenta", loss={"pairing": "sum"}
        )
        with Trainer(demo, config, Run(tmp_path / str(threshold)), paused=True) as trainer:
            trainer.send(m.Resume(until=20))
            trainer.wait()
            trainer.send(m.Configure(threshold=threshold))
            trainer.send(m.Resume(until=21))
            trainer.wait()
            return trainer.snapshot().result().splats.sh_dc

    masked = next_step(0.9)
    assert torch.equal(next_step(0.8), masked)
    red, green, blue = (next_step(0.4) - masked).sum(dim=0)
    assert min(red, blue) > 0 > green
    assert Run(tmp_path / "0.4").config().threshold == 0.4


def test_a_mask_that_rejects_everything_leaves_the_photos_to_train(demo, tmp_path):
    rejected = train(demo, quick_config(threshold=1.0), Run(tmp_path / "a"))
    assert rejected == train(demo, quick_config(prior="none"), Run(tmp_path / "b"))


def test_a_moved_pose_loses_its_view_at_once_and_is_generated_even_while_paused(demo, run):
    trainer, events = watched(demo, quick_config(), run, paused=True)
    with trainer:
        trainer.send(m.Resume(until=20))
        trainer.wait()
        events.clear()
        moved = trainer.outline.poses[3].camera
        trainer.send(m.ChangePose(1, camera=moved))
        assert trainer.wait().step == 20
    dropped, generated = of_type(events, m.Outline)
    assert 1 not in dropped.views and dropped.urgent == {1}
    assert generated.views[1].camera is moved and generated.views[1].step == 20
    assert (run.record().poses[1].camera.position == moved.position).all()


def test_a_pose_that_faces_nothing_is_skipped_with_a_note(demo, run):
    trainer, events = watched(demo, quick_config(), run)
    pose = trainer.outline.poses[2].camera
    trainer.send(m.ChangePose(2, camera=pose.posed(pose.rotation, pose.position + 50 * pose.forward)))
    with trainer:
        assert trainer.wait().phase == "finished"
    assert "pose 2 faces no splats" in of_type(events, m.Notice)[0].text
    assert sorted(run.state(CPU).views) == [1, 3, 4]


def test_a_snapshot_is_a_copy_and_can_be_taken_after_the_end(demo, run):
    with Trainer(demo, quick_config(), run, paused=True) as trainer:
        trainer.wait()
        early = trainer.snapshot().result()
        means = early.splats.means.clone()
        trainer.send(m.Resume())
        trainer.wait()
    assert early.step == 0 and torch.equal(early.splats.means, means)
    assert trainer.snapshot().result(timeout=5).step == 60


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        ("Raises", MemoryError, "memory"),
        ("ReturnsNan", UserError, "not finite"),
        ("WrongShape", UserError, "shape"),
    ],
)
def test_a_failing_prior_holds_training_and_loses_nothing(demo, run, prior, error, message):
    trainer, events = watched(demo, quick_config(prior=f"plugins:{prior}"), run)
    with trainer:
        with pytest.raises(error, match=message):
            trainer.wait()
        assert trainer.snapshot().result().step == 18
    assert len(of_type(events, m.Failed)) == 1 and run.state(CPU).record.step == 18
    train(demo, quick_config(), run)
    assert run.state(CPU).record.step == 60


def test_an_edit_does_not_wait_for_the_final_evaluation_and_that_starts_again(demo, run, monkeypatch):
    trainer, events = watched(demo, quick_config(prior="none"), run)
    evaluate, sizes = trainer_module.evaluate, []

    def spy(*arguments):
        if not sizes:
            trainer.send(Crop((0, 0, 0), (1, 0, 0, 0), (0.3, 0.3, 0.3)))
        sizes.append(len(trainer.outline.edits))
        return evaluate(*arguments)

    monkeypatch.setattr(trainer_module, "evaluate", spy)
    with trainer:
        trainer.wait()
    assert sizes == [0] + [1] * len(demo.held_out)
    (finished,) = of_type(events, m.Finished)
    assert finished.edited and len(finished.evaluation.photos) == len(demo.held_out)


def test_it_saves_by_itself(demo, run, monkeypatch):
    monkeypatch.setattr(trainer_module, "AUTOSAVE_SECONDS", 0)
    trainer, saved = Trainer(demo, quick_config(), run), []
    trainer.subscribe(
        lambda e: isinstance(e, m.Outline) and len(e.views) == 3 and saved.append(run.state(CPU))
    )
    with trainer:
        trainer.wait()
    assert (saved[0].record.step, sorted(saved[0].views)) == (18, [1, 2])


def test_a_full_disk_leaves_the_last_checkpoint_whole(demo, run, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    with Trainer(demo, quick_config(), run, paused=True) as trainer:
        trainer.wait()
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", no_space)
            trainer.send(m.Resume(until=5))
            with pytest.raises(UserError, match="No space left"):
                trainer.wait()
        assert run.state(CPU).record.step == 0 and not list(run.folder.glob(".*.partial"))
        trainer.send(m.Resume())
        assert trainer.wait().phase == "finished"


def test_two_trainers_cannot_share_a_run(demo, run):
    with Trainer(demo, quick_config(), run, paused=True) as trainer:
        trainer.wait()
        with pytest.raises(UserError, match="in use"):
            Trainer(demo, quick_config(), run)


def test_a_run_refuses_other_photos_and_foreign_files(demo, run, tmp_path):
    train(demo, quick_config(), run, until=2)
    with pytest.raises(UserError, match="other photos"):
        Trainer(replace(demo, photos=demo.photos[1:]), quick_config(), run)
    (tmp_path / "splats.ply").write_text("the user's own")
    with pytest.raises(UserError, match="would replace"):
        Trainer(demo, quick_config(), Run(tmp_path))
    with pytest.raises(UserError, match="inside the scene"):
        Trainer(demo, quick_config(), Run(demo.path / "run"))


def test_settings_that_come_too_late_are_refused(demo, run):
    train(demo, quick_config(), run, until=30)
    for late in ({"seed": 1}, {"splats": {"sh_degree": 3}}, {"max_splats": 100}, {"steps": 20}):
        with pytest.raises(UserError, match=f"too late to change {next(iter(late))}"):
            Trainer(demo, quick_config(**late), run)
    finished = train(demo, quick_config(candidates=2), run)
    with pytest.raises(UserError, match="too late to change prior"):
        Trainer(demo, quick_config(candidates=2, prior="none"), run)
    assert train(demo, run.config(), run) == finished


def test_a_damaged_checkpoint_gets_a_clear_error(demo, run):
    train(demo, quick_config(), run, until=2)
    run.checkpoint.write_bytes(run.checkpoint.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"checkpoint\.safetensors is damaged"):
        Trainer(demo, quick_config(), run)
