"""Render the bundled demo capture: python scripts/demo/render.py --out assets/demo"""

import json
from pathlib import Path

import mitsuba as mi
import numpy as np
import scene
import tracer
import tyro
from cameras import TRAIN_IDS, VIEWS, Camera, arc
from develop import develop
from PIL import Image
from points import sparse_cloud


def image_path(index: int) -> str:
    return f"images/{index:02d}.jpg"


def write_metadata(out: Path, cameras: list[Camera]) -> None:
    lens = cameras[0]
    transforms = {
        "camera_model": "PINHOLE",
        "fl_x": lens.focal,
        "fl_y": lens.focal,
        "cx": lens.width / 2,
        "cy": lens.height / 2,
        "w": lens.width,
        "h": lens.height,
        "ply_file_path": "points.ply",
        "frames": [
            {"file_path": image_path(index), "transform_matrix": camera.to_world.round(9).tolist()}
            for index, camera in enumerate(cameras)
        ],
    }
    split = {"train_ids": TRAIN_IDS, "test_ids": [index for index in range(VIEWS) if index not in TRAIN_IDS]}
    (out / "transforms.json").write_text(json.dumps(transforms, indent=1) + "\n")
    (out / f"train_test_split_{len(TRAIN_IDS)}.json").write_text(json.dumps(split) + "\n")


def main(out: Path, width: int = 960, samples: int = 16, seed: int = 0, variant: str = "scalar_rgb") -> None:
    """Path-trace a procedural still life and write it as a nerfstudio capture.

    Args:
        out: Folder for the photos, cameras, points and split.
        width: Width of the 16:9 photos in pixels.
        samples: Samples per pixel.
        seed: Seed of the scene, the cameras and the sampling.
        variant: Mitsuba backend. llvm_ad_rgb is faster, but aborts on LLVM 15 (see DRJIT_LIBLLVM_PATH).
    """
    scene_rng, camera_rng, point_rng = np.random.default_rng(seed).spawn(3)
    mi.set_variant(variant)
    world = tracer.load(scene.build(scene_rng))
    cameras = arc(camera_rng, scene.SUBJECT, width)
    (out / "images").mkdir(parents=True, exist_ok=True)
    for index, camera in enumerate(cameras):
        photo = develop(tracer.trace(world, camera, samples, seed * VIEWS + index))
        Image.fromarray(photo).save(out / image_path(index), quality=88, optimize=True, progressive=True)
        print(out / image_path(index), flush=True)
    write_metadata(out, cameras)
    photos = [np.asarray(Image.open(out / image_path(index))) for index in TRAIN_IDS]
    cloud = sparse_cloud(point_rng, world, [cameras[index] for index in TRAIN_IDS], photos, 5000)
    cloud.export(out / "points.ply")


if __name__ == "__main__":
    tyro.cli(main)
