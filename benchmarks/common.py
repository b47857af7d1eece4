"""What the training benchmarks share. Everything is timed through the real trainer."""

import json
import tempfile
from pathlib import Path

from had_app.config import Config
from had_app.presets import changed, load_preset
from had_app.scene.load import Scene
from had_app.training.messages import Resume
from had_app.training.run import Run
from had_app.training.trainer import Trainer


def at_full_size(preset: str, splats: int, steps: int, **settings: object) -> Config:
    """Settings under which the second half of the run draws all `splats`, with harmonics of degree 3."""
    form = {"sh_degree": 3, "backdrop": False}
    return changed(load_preset(preset), prior="none", steps=steps, max_splats=splats, splats=form, **settings)


def step_seconds(scene: Scene, config: Config, first: int, last: int) -> float:
    """Training time per step between two steps of a run, refinements included."""
    with tempfile.TemporaryDirectory() as folder:
        run, marks = Run(Path(folder)), []
        with Trainer(scene, config, run, paused=True) as trainer:
            for step in (first, last):
                trainer.send(Resume(until=step))
                if trainer.wait().splats != config.max_splats:
                    raise SystemExit(f"The run has not reached {config.max_splats} splats by step {step}.")
                marks.append(run.state(trainer.device).record.seconds)
    return (marks[1] - marks[0]) / (last - first)


def train(scene: Scene, config: Config) -> tuple[float, float]:
    """The training seconds and held-out PSNR of a whole run."""
    with tempfile.TemporaryDirectory() as folder:
        with Trainer(scene, config, run := Run(Path(folder))) as trainer:
            trainer.wait()
        metrics = json.loads(run.metrics.read_text())
    return metrics["seconds"], metrics["held_out"]["mean"]["psnr"]


def report_time_to_reach(psnr: float, their_seconds: float, scene: Scene, config: Config, steps: int) -> None:
    """Double the length of the run until it ends at `psnr` or better, or takes longer than theirs."""
    while True:
        seconds, reached = train(scene, changed(config, steps=steps))
        print(f"  ours: {reached:.2f} dB after {steps} steps and {seconds:.1f} s", flush=True)
        if reached >= psnr or seconds > their_seconds:
            break
        steps *= 2
    print(f"  {their_seconds / seconds:.1f} times faster" if reached >= psnr else "  not reached")
