"""Loading 12-megapixel photos and large point clouds, each in a fresh process."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import trimesh
from PIL import Image

from had_app.resources import DEMO_SCENE
from had_app.scene.load import read_capture
from had_app.scene.transforms import describe_frame

SIZE = (4608, 2592)
_LOAD = "import sys, had_app.scene.load as s; s.load_scene(s.Path(sys.argv[1]), max_side=480).fingerprint"


def write_scene(folder: Path, photos: int, points: int) -> None:
    """The demo, enlarged, with grain so that files have a camera's size, and with a lens to undistort."""
    capture, random = read_capture(DEMO_SCENE, "images"), np.random.default_rng(0)
    if not (source := folder / "source.jpg").exists():
        large = np.asarray(Image.open(capture.shots[0].path).resize(SIZE)) + random.normal(
            0, 5, (*SIZE[::-1], 1)
        )
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(source, quality=92)
    frames = []
    for index in range(photos):
        if not (path := folder / f"{index}.jpg").exists():
            path.hardlink_to(source)
        frames.append(
            describe_frame(path.name, capture.shots[index % len(capture.shots)].camera.resized(*SIZE))
        )
    trimesh.PointCloud(random.choice(capture.points, points) + random.normal(0, 1e-3, (points, 3))).export(
        folder / "p.ply"
    )
    (folder / "transforms.json").write_text(
        json.dumps({"k1": 0.05, "ply_file_path": "p.ply", "frames": frames})
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for photos, points in ((30, 200_000), (300, 200_000), (30, 2_000_000)):
            write_scene(Path(folder), photos, points)
            started, memory = time.perf_counter(), 0
            with psutil.Popen([sys.executable, "-c", _LOAD, folder]) as process:
                while process.poll() is None:
                    memory = max(memory, process.memory_info().rss)
                    time.sleep(0.05)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, _LOAD)
            print(
                f"{photos} photos, {points:,} points: {time.perf_counter() - started:.1f} s, "
                f"{memory / 1e9:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
