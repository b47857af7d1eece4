"""Solving poses from nine photos alone: python -m benchmarks.poses SCENE...

Each scene's own poses, solved from all its photos, are the truth.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from had_app.errors import UserError
from had_app.scene.load import read_capture
from had_app.scene.splits import choose_split

VIEWS = 9


def measure(scene: Path, work: Path) -> str:
    shots = read_capture(scene, "images").shots
    truth = {shots[i].path.name: shots[i] for i in choose_split(scene, [False] * len(shots), VIEWS).train_ids}
    (work / "photos").mkdir()
    for name, shot in truth.items():
        shutil.copyfile(shot.path, work / "photos" / name)
    started = time.perf_counter()
    try:
        solved = read_capture(work / "photos", "images", work / "poses").shots
    except UserError:
        return f"0 of {VIEWS} in {time.perf_counter() - started:.0f} s"
    seconds = time.perf_counter() - started
    turns = Rotation.from_matrix(
        [truth[shot.name].camera.rotation @ shot.camera.rotation.T for shot in solved]
    )
    misses = np.degrees((turns * turns.mean().inv()).magnitude())
    return (
        f"{len(solved)} of {VIEWS} in {seconds:.0f} s, turned wrongly by at most {misses.max():.1f} degrees"
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{Path(argument).name}: {measure(Path(argument), Path(folder))}", flush=True)
