"""Kill a run at random moments, and check that it ends as an unbroken one does."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from had_app.training.run import Run

# Saving many times a second puts many of the kills inside a save.
_USUAL = "import sys, had_app.cli.main as m; sys.exit(m.main())"
_EAGER = f"import had_app.training.trainer as t; t.AUTOSAVE_SECONDS = 0.01; {_USUAL}"


def _train(code: str, run: Run, steps: int) -> subprocess.Popen[str]:
    flags = f"--steps {steps} --max-side 64 --max-splats 1500 --rounds.poses 3 --mcmc.every 10 --device cpu"
    command = [sys.executable, "-c", code, "train", "--out", str(run.folder), *flags.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def main(kills: int = 50, seed: int = 0) -> None:
    """Exit with an error if any kill leaves a run that does not resume, or the result differs."""
    chance, steps, during_saves = random.Random(seed), 25 * kills + 100, 0
    with tempfile.TemporaryDirectory() as folder:
        broken, whole = Run(Path(folder) / "broken"), Run(Path(folder) / "whole")
        for kill in range(kills):
            with _train(_EAGER, broken, steps) as process:
                assert process.stdout is not None
                if not any(line.startswith("Run:") for line in process.stdout):
                    sys.exit(f"The run did not resume after kill {kill}.")
                started = broken.record().step if broken.has_checkpoint() else -1
                # The first kill falls before or in the first save. The others wait for training to move on.
                while (
                    kill
                    and process.poll() is None
                    and not (broken.has_checkpoint() and broken.record().step > started)
                ):
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.25 if kill else 0.02))
                while kill % 2 and process.poll() is None and not any(broken.folder.glob(".*.partial")):
                    pass
                process.kill()
            during_saves += any(broken.folder.glob(".*.partial"))
        for run in (broken, whole):
            with _train(_USUAL, run, steps) as process:
                process.communicate()
            if process.returncode:
                sys.exit(f"{run.folder.name} did not finish.")
        if broken.ply.read_bytes() != whole.ply.read_bytes():
            sys.exit("The killed run's splats differ from the unbroken one's.")
    print(f"{kills} kills, {during_saves} of them during a save: the splats are identical.")


if __name__ == "__main__":
    tyro.cli(main)
