"""Make captures to train the built-in models on: python scripts/procedural/make.py scenes/* --out made"""

import json
from pathlib import Path

import numpy as np
import trimesh
import tyro
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter, laplace
from tracing import trace
from worlds import random_cameras, random_shapes

from had_app.scene.camera import Camera
from had_app.scene.transforms import describe_frame

_VIEWS, _TRAIN_VIEWS, _SUPERSAMPLING = 27, 9, 2


def _develop(random: Generator, colors: Float[np.ndarray, "h w 3"], drift: float) -> Image.Image:
    """With a camera's softness, noise and changing exposure."""
    colors = gaussian_filter(colors, (0.5, 0.5, 0)) * random.normal(1, drift)
    colors += random.normal(0, 0.008, colors.shape)
    return Image.fromarray((255 * colors.clip(0, 1)).round().astype(np.uint8)).reduce(_SUPERSAMPLING)


def _features(
    random: Generator, views: list[tuple[Camera, Float[np.ndarray, "h w 3"], Float[np.ndarray, "h w"]]]
) -> Float[np.ndarray, "n 3"]:
    """What structure from motion would find: a few textured places that a nearby photo sees too."""
    points = []
    for (camera, colors, depth), (other, _, other_depth) in zip(views, [*views[1:], views[-2]], strict=True):
        contrast = laplace(gaussian_filter(colors.mean(axis=2), 2)).ravel() ** 2
        chosen = random.choice(depth.size, 150, p=contrast / contrast.sum())
        found = camera.unproject(camera.pixel_centres()[chosen], depth.ravel()[chosen])
        pixels, depths, inside = other.project(found)
        columns, rows = pixels[inside].astype(int).T
        points.append(found[inside][np.abs(other_depth[rows, columns] / depths[inside] - 1) < 0.02])
    return np.concatenate(points)


def main(scenes: tyro.conf.Positional[list[Path]], out: Path, first: int = 0, count: int = 24) -> None:
    """Write random captures, each with a split for nine views.

    Args:
        scenes: Captures whose photos serve as textures.
        out: Folder for the new captures.
        first: Seed of the first one.
        count: How many.
    """
    photos = sorted(path for scene in scenes for path in scene.glob("images/*.jpg"))
    for seed in range(first, first + count):
        random, folder = np.random.default_rng(seed), out / f"made{seed:02}"
        shapes, cameras = random_shapes(random, photos), random_cameras(random, _VIEWS, 320 * _SUPERSAMPLING)
        views, drift = [(camera, *trace(shapes, camera)) for camera in cameras], 0.04 * random.random()
        (folder / "images").mkdir(parents=True)
        for index, (_, colors, _) in enumerate(views):
            _develop(random, colors, drift).save(folder / f"images/{index:02}.jpg", quality=95)
        train = list(range(1, _VIEWS, _VIEWS // _TRAIN_VIEWS))
        trimesh.PointCloud(_features(random, [views[i] for i in train])).export(folder / "points.ply")
        frames = [describe_frame(f"images/{i:02}.jpg", camera) for i, camera in enumerate(cameras)]
        (folder / "transforms.json").write_text(json.dumps({"ply_file_path": "points.ply", "frames": frames}))
        split = {"train_ids": train, "test_ids": sorted(set(range(_VIEWS)) - set(train))}
        (folder / f"train_test_split_{_TRAIN_VIEWS}.json").write_text(json.dumps(split))
        print(folder, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
