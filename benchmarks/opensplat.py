"""CPU training speed beside OpenSplat, on the same photos and points, in one run."""

import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import trimesh
import tyro
from PIL import Image

from had_app.config import Config
from had_app.presets import changed, load_preset
from had_app.scene.camera import rigid
from had_app.scene.load import Scene, load_scene
from had_app.scene.photos import to_image
from had_app.training.messages import Resume
from had_app.training.run import Run
from had_app.training.trainer import Trainer

SIZE = (270, 480)
WARM_UP_STEPS = 20


@dataclass(frozen=True)
class Options:
    binary: tyro.conf.Positional[Path]
    """OpenSplat, built for the CPU."""
    scene: tyro.conf.Positional[Path]
    """The fox capture."""
    steps: int = 300
    """Steps that each side takes in one repeat."""
    repeats: int = 3


def write_common_scene(scene: Scene, folder: Path) -> None:
    """Undistorted photos of exactly SIZE, so that neither side resamples anything."""
    frames = []
    for index, photo in enumerate(scene.photos):
        image = to_image(photo.pixels)
        image.resize(SIZE, Image.Resampling.LANCZOS).save(folder / f"{index}.png")
        camera = photo.camera.resized(*SIZE)
        pose = rigid(camera.rotation * (1, -1, -1), camera.position)
        lens = dict(zip(("fl_x", "fl_y", "cx", "cy"), camera.to_array()[16:20], strict=True))
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist(), **lens})
    trimesh.PointCloud(scene.points, (255 * scene.colors).astype(np.uint8)).export(folder / "points.ply")
    document = {"camera_model": "OPENCV", "w": SIZE[0], "h": SIZE[1], "ply_file_path": "points.ply"}
    (folder / "transforms.json").write_text(json.dumps(document | {"frames": frames}))


def opensplat_step_seconds(binary: Path, folder: Path, steps: int) -> float:
    """From the times at which it prints its steps."""
    command = [
        binary,
        folder,
        "--cpu",
        "--num-downscales",
        "0",
        "-n",
        str(steps),
        "-o",
        folder / "theirs.ply",
    ]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        times = [time.perf_counter() for line in process.stdout if re.match(r"Step \d+:", line)]
    if process.returncode or len(times) != steps:
        raise SystemExit(f"{binary} failed.")
    return (times[-1] - times[WARM_UP_STEPS - 1]) / (steps - WARM_UP_STEPS)


def our_step_seconds(scene: Scene, config: Config, first: int, last: int) -> tuple[float, int]:
    """Wall time per step between two steps of a real run, and the number of splats at the first."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Trainer(scene, config, Run(Path(folder)), paused=True) as trainer,
    ):
        trainer.send(Resume(until=first))
        splats = trainer.wait().splats
        started = time.perf_counter()
        trainer.send(Resume(until=last))
        trainer.wait()
        return (time.perf_counter() - started) / (last - first), splats


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_common_scene(load_scene(options.scene, max_side=max(SIZE), train_views=9), folder)
        scene = load_scene(folder, max_side=max(SIZE))
        config = changed(load_preset("cpu"), prior="none", device="cpu", max_splats=len(scene.points))
        theirs, ours = [], []
        for _ in range(options.repeats):
            theirs.append(opensplat_step_seconds(options.binary, folder, options.steps))
            ours.append(our_step_seconds(scene, config, WARM_UP_STEPS, options.steps)[0])
    print(f"A step at {len(scene.points):,} splats, {SIZE[0]} x {SIZE[1]}:")
    for label, seconds in (("OpenSplat", theirs), ("HAD Studio", ours)):
        low, middle, high = 1000 * np.percentile(seconds, (0, 50, 100))
        print(f"  {label}: {middle:.1f} ms ({low:.1f} to {high:.1f})")
    print(f"  {median(theirs) / median(ours):.1f} times faster")


if __name__ == "__main__":
    main(tyro.cli(Options))
