"""How a CPU step's time and the process's memory grow with threads, splats and pixels."""

import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.common import at_full_size, step_seconds
from had_app.scene.load import load_scene

STEPS = 500


@dataclass(frozen=True)
class Options:
    scene: tyro.conf.Positional[Path]
    """A capture whose photos are at least 960 pixels long."""
    case: tuple[int, int] | None = None
    """Measure only these splats and this longest side, in this process."""


def measure(scene: Path, splats: int, side: int) -> None:
    config = at_full_size("cpu", splats, STEPS, device="cpu", max_side=side)
    seconds = step_seconds(load_scene(scene, max_side=side, train_views=9), config, STEPS // 2, STEPS)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(scene: Path) -> None:
    cases = [(1, 60_000, 480), (2, 60_000, 480), (2, 20_000, 304), (2, 200_000, 304), (2, 20_000, 960)]
    print("Threads   Splats  Side  ms a step  Peak MB")
    for threads, splats, side in cases:
        command = [sys.executable, "-m", "benchmarks.scaling", str(scene), "--case", str(splats), str(side)]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_NUM_THREADS": str(threads)})
        seconds, megabytes = map(float, output.split())
        print(f"{threads:7} {splats:8,} {side:5} {1000 * seconds:10.1f} {megabytes:8.0f}", flush=True)


if __name__ == "__main__":
    options = tyro.cli(Options)
    measure(options.scene, *options.case) if options.case else main(options.scene)
