"""Each feature's time through Python, the command line and the studio, on copies of a finished run.

python -m benchmarks.features RUN --splats 70000 700000 --photos FOLDER...
"""

import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
import tyro

from benchmarks.tab import COMMAND, Tab, studio
from had_app import api
from had_app.exports.formats import SUFFIXES
from had_app.presets import changed
from had_app.studio.delivery import FORMATS
from had_app.training import edits as e
from had_app.training import messages as m
from had_app.training.run import Run
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")
WAYS = ("Python", "Command", "Studio")
_times: dict[str, dict[str, float]] = defaultdict(dict)


@contextmanager
def timed(feature: str, way: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _times[feature][way] = time.perf_counter() - started


def command(*arguments: str | Path) -> None:
    subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)


def print_table(title: str) -> None:
    print(f"\n| Seconds, {title} | {' | '.join(WAYS)} |\n{'|---' * 4}|")
    for feature, ways in _times.items():
        cells = (f"{ways[way]:.2f}" if way in ways else "" for way in WAYS)
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)
    _times.clear()


def grow(run: Run, count: int) -> None:
    """Split the splats into smaller ones, as training with a larger budget would."""
    state = run.state(CPU)
    rows = torch.arange(count - len(state.backdrop or ())) % (before := len(state.optimiser.splats))
    state.optimiser.select(rows)
    splats = state.optimiser.splats
    splats.means[before:] += (
        torch.randn(len(rows), 3)[before:] * splats.log_scales[before:].amin(1, True).exp()
    )
    splats.log_scales.sub_(0.5 * torch.tensor(max(1, len(rows) / before)).log())
    run.save(state, changed(run.config(), max_splats=count), run.scene_path())


def through_python(run: Run, work: Path) -> None:
    with timed("Load the scene", "Python"):
        scene = run.scene()
    with timed("Resume", "Python"):
        trainer = Trainer(scene, run.config(), run)
    with timed("Evaluate", "Python"):
        run.evaluate(scene, CPU)
    state = run.state(CPU)
    with timed("Save", "Python"):
        Run(work / "saved").save(state, run.config(), scene.path)
    for format, suffix in SUFFIXES.items():
        with timed(f"Export {format}", "Python"):
            api.open_run(run.folder).export(work / f"python{suffix}")
    edits: dict[str, m.Command] = {
        "Crop": e.Crop((0, 0, 0), (1, 0, 0, 0), (1, 1, 1)),
        "Delete a selection": e.Erase(scene.cameras[0], (0.4, 0.4), (0.6, 0.6)),
        "Remove floaters": e.RemoveFloaters(),
        "Remove generated": e.RemoveGenerated(),
        "Undo": m.Undo(),
    }
    with trainer:
        trainer.wait()
        with timed("The first view, which loads the models", "Python"):
            trainer.send(probe := m.Probe(scene.cameras[0]))
            probe.reply.result()
        for name, command in edits.items():
            with timed(name, "Python"):
                trainer.send(command)
                trainer.snapshot().result()
        with timed("A round", "Python"):
            trainer.send(m.RunRound())
            trainer.snapshot().result()
            while trainer.outline.urgent:
                time.sleep(0.01)
        for _ in edits:
            trainer.send(m.Undo())


def through_commands(run: Run, work: Path) -> None:
    commands: dict[str, list[str | Path]] = {
        "Resume": ["train"],
        "Evaluate": ["eval", "--lpips", "none"],
        "Render 30 frames": ["render", "--to", work / "a.mp4", "--frames", "30", "--side", "960"],
        **{
            f"Export {format}": ["export", "--to", work / f"a{suffix}"] for format, suffix in SUFFIXES.items()
        },
    }
    for feature, (name, *flags) in commands.items():
        with timed(feature, "Command"):
            command(name, run.folder, *flags)


def through_studio(run: Run) -> None:
    with studio(["--out", str(run.folder), str(run.folder)]) as running, Tab(running.url) as tab:
        tab.wait(lambda: tab.frames)
        _times["Resume"]["Studio"] = time.perf_counter() - running.started
        tab.wait(lambda: "finished" in tab.status)

        def download(feature: str, button: str) -> None:
            count = tab.downloads
            with timed(feature, "Studio"):
                tab.set(button)
                tab.wait(lambda: tab.downloads > count)

        for label, format in FORMATS.items():
            tab.set("Format", label)
            tab.wait(lambda: tab.named(f"Download {label}"))  # noqa: B023
            download(f"Export {format}", f"Download {label}")
        tab.set("Seconds", 1)
        tab.set("Generated above", 0.2)
        download("Render 30 frames", "Render the video")
        presses = {
            "Remove floaters": ("Remove floaters", True),
            "Remove generated": ("Remove generated splats", True),
            "Crop": ("Crop box", True),
            "Undo": ("Edits", "Undo"),
        }
        for feature, press in presses.items():
            tab.listen(3)
            frames = tab.frames
            with timed(feature, "Studio"):
                tab.set(*press)
                tab.wait(lambda: tab.frames > frames)  # noqa: B023
        tab.wait(lambda: "finished" in tab.status)
        with timed("The first view, which loads the models", "Studio"):
            before = time.perf_counter()
            tab.drag("/cameras/gizmo", np.full(3, 0.01))
            tab.wait(lambda: tab.seen["Candidate 1"] > before)
        tab.listen(3)
        with timed("A round", "Studio"):
            tab.set("Run a round now")
            tab.wait(lambda: "generating" in tab.status)
            tab.wait(lambda: "generating" not in tab.status)


def solve_poses(photos: Path, work: Path) -> None:
    """From plain photos to the end of a run of one step, or in the studio to its first picture."""
    feature, flags = f"Solve {len(list(photos.iterdir()))} photos", ["--steps", "1", "--prior", "none"]
    with timed(feature, "Python"):
        api.train(photos, work / "a", steps=1, prior="none")
    with timed(feature, "Command"):
        command("train", photos, "--out", work / "b", *flags)
    with studio([str(photos), *flags]) as running, Tab(running.url) as tab:
        tab.wait(lambda: tab.frames, patience=3600)
        _times[feature]["Studio"] = time.perf_counter() - running.started


def main(
    run: tyro.conf.Positional[Path],
    splats: tuple[int, ...] = (70_000, 700_000),
    photos: tuple[Path, ...] = (),
) -> None:
    """The run needs held-out photos and a prior. `photos` are folders of plain photos."""
    for count in splats:
        with tempfile.TemporaryDirectory() as folder:
            copy = Run(shutil.copytree(run, Path(folder) / "run"))
            grow(copy, count)
            through_python(copy, Path(folder))
            through_commands(copy, Path(folder))
            through_studio(copy)
        print_table(f"{count:,} splats")
    for each in photos:
        with tempfile.TemporaryDirectory() as folder:
            solve_poses(each, Path(folder))
        print_table(each.name)


if __name__ == "__main__":
    tyro.cli(main)
