import json
import signal
import subprocess
import sys

import imageio.v2 as imageio
import numpy as np
import pytest
from builders import write_colmap
from plyfile import PlyData

from had_app.cli.main import main
from had_app.cli.options import RunOptions, parse_run
from had_app.presets import load_preset
from had_app.training.run import Run

COMMAND = [sys.executable, "-m", "had_app"]
QUICK = "--steps 40 --max-side 64 --max-splats 600 --rounds.poses 2 --device cpu".split()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(*arguments):
    return parse_run(RunOptions, "had-studio", list(map(str, arguments)))


@pytest.mark.parametrize("command", [[], ["train"]], ids=["studio", "train"])
@pytest.mark.parametrize(("name", "cause"), [("missing", "does not exist"), ("empty", "is empty")])
def test_a_missing_or_empty_folder_gets_a_plain_error(tmp_path, command, name, cause):
    (tmp_path / "empty").mkdir()
    result = subprocess.run([*COMMAND, *command, name], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {name} {cause}") and result.stderr.count("\n") == 1
    assert not (tmp_path / "runs").exists()


def test_help_does_not_import_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "--threshold" in result.stdout and " tyro" in result.stderr and " torch" not in result.stderr


def test_train_then_eval_then_export(tmp_path, capsys):
    scene = write_colmap(tmp_path / "[red]floor", model="SIMPLE_RADIAL", distortion=(0.1,))
    before = sorted(scene.rglob("*"))
    assert main(["train", str(scene), "--train-views", "4", *QUICK]) == 0
    assert "The splats are in runs/[red]floor-1" in capsys.readouterr().out
    assert sorted(scene.rglob("*")) == before

    run = Run(tmp_path / "runs/[red]floor-1")
    assert main(["eval", str(run.folder), "--lpips", "none"]) == 0
    mean = json.loads(run.metrics.read_text())["held_out"]["mean"]
    assert capsys.readouterr().out.split()[-3:] == ["mean", f"{mean['psnr']:.2f}", f"{mean['ssim']:.3f}"]

    scene.rename(tmp_path / "moved")
    assert main(["export", str(run.folder), "--to", "out/a.ply"]) == 0
    assert abs(PlyData.read("out/a.ply")["vertex"]["z"]).mean() < 0.3
    assert main(["export", str(run.folder), "--to", "out/a.ply"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert main(["eval", str(run.folder)]) == 1
    assert "no longer at" in capsys.readouterr().err


def test_a_run_continues_with_its_own_settings(tmp_path, capsys):
    assert main(["train", "--out", "run", "--threshold", "0.8", *QUICK]) == 0
    assert main(["train", "run", "--steps", "50"]) == 0
    config = Run(tmp_path / "run").config()
    assert (config.steps, config.threshold, config.max_side) == (50, 0.8, 64)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["step"] == 50
    assert main(["eval", "run"]) == 1
    assert "--train-views" in capsys.readouterr().err


def test_render_and_the_repair_pass(tmp_path, capsys):
    assert main(["train", "--out", "run", "--train-views", "9", *QUICK]) == 0
    assert (
        main(["render", "run", "--to", "tour.mp4", "--frames", "12", "--path", "tour", "--side", "64"]) == 0
    )
    video = np.array(imageio.mimread("tour.mp4"), dtype=float)
    assert video.shape == (12, 36, 64, 3) and np.abs(video[0] - video[-1]).mean() > 10
    for folder, flags in (("plain", []), ("plus", ["--repair"])):
        assert (
            main(["render", "run", "--to", folder, "--frames", "2", "--path", "tour", "--side", "64", *flags])
            == 0
        )
    plain, plus = (imageio.imread(f"{folder}/00000.png").astype(float) for folder in ("plain", "plus"))
    assert np.abs(plain - video[0]).mean() < 10 and np.abs(plain - plus).mean() > 1

    capsys.readouterr()
    assert (
        main(["eval", "run", "--lpips", "alex"]) == main(["eval", "run", "--lpips", "none", "--repair"]) == 0
    )
    lines = capsys.readouterr().out.splitlines()
    before, after = (float(line.split()[1]) for line in lines if line.startswith("mean"))
    assert "download alexnet" in lines[0] and after > before


def test_a_kill_saves_the_run(tmp_path):
    scene = write_colmap(tmp_path / "floor")
    command = [*COMMAND, "train", scene, "--out", "run", *QUICK, "--steps", "20000", "--prior", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert next(line for line in process.stdout if line.startswith("Step")).endswith(" left\n")
        process.send_signal(signal.SIGTERM)
        assert "To continue: had-studio train run" in process.stdout.read()
    assert process.returncode == 130
    assert Run(tmp_path / "run").state("cpu").record.step >= 1000


def test_flags_override_a_preset_file_which_overrides_the_devices_preset(tmp_path):
    (tmp_path / "mine.toml").write_text("\ufeffsteps = 7\nseed = 3\n[rounds]\nposes = 5\n", encoding="utf-8")
    config = options(
        "--preset", "mine.toml", "--seed", "4", "--loss.novel-share", "0.25", "--device", "cpu"
    ).config
    assert (config.steps, config.seed, config.rounds.poses, config.loss.novel_share) == (7, 4, 5, 0.25)
    assert config.rounds.at == load_preset("cpu").rounds.at
    assert options("--preset", "gpu").config == load_preset("gpu")


def test_the_default_run_folder_is_never_inside_the_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(write_colmap(tmp_path / "floor"))
    assert options(".").out == tmp_path / "runs/floor-1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --threshold 1.5", "threshold is not valid"),
        ("train --steps 0", "steps is not valid"),
        ("train --rates.means nan", "rates.means is not valid"),
        ("train --train-views 99", "only 16 posed photos"),
        ("train --preset fast", "no preset fast"),
        ("train --preset typo.toml", "no setting loss.novel_wieght"),
        ("train --preset code.toml", "files may not run code"),
        ("train --prior magic", "--prior magic is not known"),
        ("train --prior nowhere:Prior", "Cannot import"),
        ("train --scorer plugins:Identity", "does not implement"),
        ("train --out typo.toml/run", "Cannot write to"),
        ("--port 70000", "out of range"),
        ("eval .", "is not a run"),
        ("export . --to a.obj", "End it in .ply, .compressed.ply"),
        ("train-prior . --out a.safetensors", "no training pairs"),
    ],
)
def test_mistakes_get_a_plain_error(tmp_path, capsys, arguments, message):
    (tmp_path / "typo.toml").write_text("[loss]\nnovel_wieght = 1")
    (tmp_path / "code.toml").write_text('prior = "plugins:Identity"')
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_the_doctor_reports_each_part_and_a_remedy(capsys, monkeypatch, tmp_path):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "ok     CPU kernels" in report and "ok     Pose solver" in report and "download difix" in report
    monkeypatch.setattr("had_app.resources.WEIGHTS", tmp_path)
    assert main(["doctor"]) == 1
    assert "FAULT  Built-in models" in capsys.readouterr().out
