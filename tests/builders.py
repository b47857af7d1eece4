"""Small made-up cameras and splats."""

import json

import numpy as np
import torch
from PIL import Image

from had_app.presets import changed, load_preset
from had_app.scene.camera import Camera, rigid
from had_app.splats.splats import Splats


def looking_at(position, target=(0, 0, 0), width=64, height=48, focal=60.0):
    forward = np.subtract(target, position, dtype=float)
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    pose = rigid(np.column_stack([right, np.cross(forward, right), forward]), np.array(position, dtype=float))
    return Camera(pose, focal, focal, width / 2, height / 2, width, height)


def random_splats(count, seed=0, degree=3, spread=1.0, size=0.08, opacity_logit=0.0):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(count, *shape, generator=generator)

    return Splats(
        means=spread * normal(3),
        log_scales=np.log(size) + 0.7 * normal(3),
        wxyz=normal(4),
        opacity_logits=opacity_logit + 2 * normal(),
        sh_dc=normal(3),
        sh_rest=0.3 * normal((degree + 1) ** 2 - 1, 3),
    )


def orbit(count=6, **options):
    angles = np.linspace(-0.6, 0.6, count)
    return [looking_at((3 * np.cos(a), 3 * np.sin(a), 1.0), **options) for a in angles]


def floor_color(points):
    """A smooth pattern on the plane z = 0."""
    x, y = points[..., 0], points[..., 1]
    return 0.5 + 0.4 * np.stack([np.sin(2 * x), np.cos(3 * y), np.sin(x + 2 * y)], axis=-1)


def floor_seen(camera, lens=None):
    """The pattern through a pinhole camera, or through a pycolmap camera at the same pose."""
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2) + 0.5
    if lens is not None:
        pixels = lens.cam_from_img(pixels) * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    rays = camera.unproject(pixels, np.ones(len(pixels))) - camera.position
    hits = camera.position - rays * camera.position[2] / rays[:, 2:]
    return floor_color(hits).reshape(camera.height, camera.width, 3)


def floor_cameras(count=6):
    return [looking_at((1.0, y, 3.0)) for y in np.linspace(-0.6, 0.6, count)]


def floor_points(count=300):
    return np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (1, 1, 0)


def save_photo(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((image * 255).round().astype(np.uint8)).save(path)


def write_transforms(folder, cameras=None, *, scale=1.0, shift=0.0):
    """The floor scene as nerfstudio would write it, optionally in other units and far from the origin."""
    from plyfile import PlyData, PlyElement

    frames = []
    for index, camera in enumerate(cameras or floor_cameras()):
        save_photo(folder / f"images/{index}.png", floor_seen(camera))
        pose = rigid(camera.rotation * (1, -1, -1), camera.position * scale + shift)
        frames.append({"file_path": f"images/{index}.png", "transform_matrix": pose.tolist()})
    points = np.rec.fromarrays((floor_points() * scale + shift).T, names="x,y,z")
    PlyData([PlyElement.describe(points, "vertex")]).write(folder / "points.ply")
    lens = {"fl_x": camera.fx, "w": camera.width, "h": camera.height}
    (folder / "transforms.json").write_text(
        json.dumps(lens | {"ply_file_path": "points.ply", "frames": frames})
    )
    return folder


def write_colmap(folder, *, model="PINHOLE", distortion=(), names=None, place="sparse/0", text=False):
    """The floor scene through a distorting lens. Photos i and i + 1 (modulo 6) observe point i."""
    from had_app.scene.native import pycolmap

    cameras, points = floor_cameras(), floor_points()
    first = cameras[0]
    focal = (first.fx,) if model.startswith(("SIMPLE", "RADIAL")) else (first.fx, first.fy)
    params = [*focal, first.cx, first.cy, *distortion]
    lens = pycolmap.Camera(camera_id=1, model=model, width=first.width, height=first.height, params=params)
    reconstruction = pycolmap.Reconstruction()
    reconstruction.add_camera_with_trivial_rig(lens)
    for index, camera in enumerate(cameras):
        name = names[index] if names else f"{index}.png"
        save_photo(folder / "images" / name, floor_seen(camera, lens))
        image = pycolmap.Image(
            name=name, keypoints=camera.project(points)[0], camera_id=1, image_id=index + 1
        )
        reconstruction.add_image_with_trivial_frame(image, pycolmap.Rigid3d(camera.camera_from_world[:3]))
    for index, point in enumerate(points):
        track = [pycolmap.TrackElement((index + step) % len(cameras) + 1, index) for step in (0, 1)]
        reconstruction.add_point3D(point, pycolmap.Track(track), np.array([255, 0, 255], np.uint8))
    (folder / place).mkdir(parents=True, exist_ok=True)
    (reconstruction.write_text if text else reconstruction.write_binary)(folder / place)
    return folder


def quick_config(**settings):
    """A run of a second or two."""
    quick = {"steps": 60, "max_splats": 1500, "max_side": 96, "device": "cpu", "train_views": 9}
    base = changed(load_preset("cpu"), **quick, rounds={"poses": 4, "at": [0.3, 0.6]}, mcmc={"every": 10})
    return changed(base, **settings)
