"""CPU training speed beside OpenSplat, on the same photos and points, in one run."""

import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np
import tyro
from PIL import Image
from plyfile import PlyData, PlyElement

from benchmarks.common import at_full_size, report_time_to_reach, step_seconds
from had_app.presets import changed, load_preset
from had_app.scene.camera import rigid
from had_app.scene.frame import Frame
from had_app.scene.load import Scene, load_scene
from had_app.scene.photos import Photo, from_image, to_image
from had_app.splats.ply import read_ply
from had_app.training.drawing import plain
from had_app.training.metrics import evaluate

SIZE = (270, 480)
WARM_UP_STEPS = 20


@dataclass(frozen=True)
class Options:
    binary: tyro.conf.Positional[Path]
    """OpenSplat, built for the CPU."""
    scene: tyro.conf.Positional[Path]
    """The fox capture."""
    steps: int = 1500
    """Length of OpenSplat's run."""


def at_common_size(photo: Photo) -> Photo:
    """Undistortion crops a column or so."""
    pixels = from_image(to_image(photo.pixels).resize(SIZE, Image.Resampling.LANCZOS))
    return Photo(photo.name, photo.camera.resized(*SIZE), pixels)


def write_scene(scene: Scene, folder: Path) -> None:
    frames = []
    for index, photo in enumerate(scene.photos):
        to_image(photo.pixels).save(folder / f"{index}.png")
        pose = rigid(photo.camera.rotation * (1, -1, -1), photo.camera.position)
        lens = dict(zip(("fl_x", "fl_y", "cx", "cy"), photo.camera.to_array()[16:20], strict=True))
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist(), **lens})
    columns = [*scene.points.T, *(255 * scene.colors).T]
    # No alpha column, which OpenSplat would misread.
    rows = np.rec.fromarrays(columns, formats="f4,f4,f4,u1,u1,u1", names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(rows, "vertex")]).write(folder / "points.ply")
    document = {"camera_model": "OPENCV", "w": SIZE[0], "h": SIZE[1], "ply_file_path": "points.ply"}
    (folder / "transforms.json").write_text(json.dumps(document | {"frames": frames}))


def run_opensplat(binary: Path, scene: Scene, steps: int) -> tuple[float, int, float]:
    """Its seconds per step, from when it prints each; its final number of splats; their held-out PSNR."""
    with tempfile.TemporaryDirectory() as name:
        write_scene(scene, Path(name))
        ply = Path(name) / "theirs.ply"
        command = [str(binary), name, "--cpu", "--num-downscales", "0", "-n", str(steps), "-o", str(ply)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            times = [time.perf_counter() for line in process.stdout if re.match(r"Step \d+:", line)]
        if process.returncode or len(times) != steps:
            raise SystemExit(f"{binary} failed.")
        splats = read_ply(ply, Frame())
    if not splats.is_finite().all():
        raise SystemExit(f"{binary} made splats that are not finite, so its times mean nothing.")
    psnr = evaluate(plain(splats), scene.held_out_photos()).mean.psnr
    return (times[-1] - times[WARM_UP_STEPS - 1]) / (steps - WARM_UP_STEPS), len(splats), psnr


def main(options: Options) -> None:
    scene = load_scene(options.scene, max_side=max(SIZE), train_views=9)
    scene = replace(scene, photos=tuple(map(at_common_size, scene.photos)))
    theirs, count, psnr = run_opensplat(options.binary, scene, options.steps)
    print(f"OpenSplat, {count:,} splats: {1000 * theirs:.1f} ms a step", flush=True)

    usual = changed(load_preset("cpu"), prior="none", device="cpu")
    for config, first in (
        (changed(usual, max_splats=len(scene.points), steps=options.steps), WARM_UP_STEPS),
        (at_full_size("cpu", 60_000, 1000, device="cpu"), 500),
    ):
        ours = median(step_seconds(scene, config, first, config.steps) for _ in range(3))
        form = f"{config.max_splats:,} splats, SH degree {config.splats.sh_degree}"
        print(f"Ours, {form}: {1000 * ours:.1f} ms a step, {theirs / ours:.1f} times faster", flush=True)
    print(f"OpenSplat's {psnr:.2f} dB, after {options.steps} steps and {theirs * options.steps:.0f} s:")
    report_time_to_reach(psnr, theirs * options.steps, scene, usual, steps=50)


if __name__ == "__main__":
    main(tyro.cli(Options))
