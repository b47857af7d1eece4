"""Reading `transforms.json`, as nerfstudio, instant-ngp and Blender write it.

nerfstudio has already applied `applied_transform` to cameras and points, so both are taken as they stand.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from had_app.errors import UserError
from had_app.isolation import isolated
from had_app.scene import limits
from had_app.scene.camera import Camera, rigid
from had_app.scene.capture import Capture, Shot
from had_app.scene.images import opened
from had_app.scene.lenses import Distortion, straighten
from had_app.scene.locate import find_photos, is_file, photo_folders

Entry = dict[str, Any]

_OPENCV_FROM_OPENGL = np.array([1.0, -1.0, -1.0])
_PERSPECTIVE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")


def find_transforms(folder: Path) -> list[Path]:
    """Blender's scenes have a file for each part of their split."""
    parts = [folder / f"transforms{part}.json" for part in ("", "_train", "_val", "_test")]
    return parts[:1] if parts[0].is_file() else list(filter(is_file, parts))


def read_transforms(paths: Sequence[Path]) -> Capture:
    first, *others = map(_read, paths)
    shots = {shot.name: shot for shot in first.shots}
    for other in others:
        shots = {shot.name: replace(shot, for_testing=True) for shot in other.shots} | shots
    return replace(first, shots=tuple(shots.values()))


def _read(path: Path) -> Capture:
    try:
        limits.require_size(path, limits.TABLE_BYTES)
        document = json.loads(path.read_bytes())
        limits.require_at_most(len(document["frames"]), limits.PHOTOS, "photos", path, "Keep fewer frames.")
        # A frame's own intrinsics override the file's.
        frames = [_given(document) | _given(frame) for frame in document["frames"]]
        names = [_name(frame["file_path"]) for frame in frames]
        photos = find_photos(path.parent, names, [path.parent, *photo_folders(path.parent)])
        masks = iter(
            _masks(path.parent, [_name(frame["mask_path"]) for frame in frames if "mask_path" in frame])
        )
        shots, distortions, notes = [], [], []
        for frame, name, photo in zip(frames, names, photos, strict=True):
            mask, rendered = next(masks) if "mask_path" in frame else None, "w" not in frame
            try:
                frame = _size_of(photo) | frame if rendered else frame
            except UserError as error:
                notes.append(str(error))
                continue
            shots.append(Shot(name, photo, read_camera(frame), mask=mask, transparent_is_empty=rendered))
            distortions.append(_distortion(path, frame, shots[-1].camera))
        cloud = document.get("ply_file_path")
        points = _points(path.parent / _name(cloud)) if cloud else np.empty((0, 3))
    except KeyError as error:
        raise UserError(f"{path} has no {error} entry. Add it, or export the file again.") from error
    except (OSError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{path} is not a valid transforms file ({error}). Export it again.") from error
    if any(distortions):
        failure = f"Cannot undistort the cameras of {path} ({{cause}}). Calibrate them again."
        shots = isolated(straighten, shots, distortions, path, failure=failure, patience=60 + len(shots) / 10)
    return Capture(path, tuple(shots), points, notes=tuple(notes))


def _given(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value is not None}


def _name(file_path: str) -> str:
    return file_path.replace("\\", "/").removeprefix("./")


def _size_of(photo: Path) -> Entry:
    with opened(photo) as file:
        return {"w": file.width, "h": file.height}


def _masks(folder: Path, names: Sequence[str]) -> list[Path]:
    return find_photos(folder, names, [folder, *sorted(folder.glob("masks*"))]) if names else []


def read_camera(frame: Entry) -> Camera:
    matrix = np.array(frame["transform_matrix"], dtype=np.float64)
    if matrix.shape not in ((4, 4), (3, 4)):
        raise ValueError(f"the transform_matrix of {frame.get('file_path', 'the frame')} is not 4 x 4")
    width, height = round(float(frame["w"])), round(float(frame["h"]))

    def focal(axis: str, side: int) -> float:
        if f"fl_{axis}" not in frame and f"camera_angle_{axis}" in frame:
            return side / (2 * math.tan(float(frame[f"camera_angle_{axis}"]) / 2))
        return float(frame[f"fl_{axis}"])

    fx = focal("x", width)
    fy = focal("y", height) if frame.keys() & {"fl_y", "camera_angle_y"} else fx
    cx, cy = float(frame.get("cx", width / 2)), float(frame.get("cy", height / 2))
    with np.errstate(all="ignore"):  # A camera that was scaled with its scene carries that scale.
        rotation = matrix[:3, :3] * _OPENCV_FROM_OPENGL / np.linalg.norm(matrix[:3, 0])
    return Camera(rigid(rotation, matrix[:3, 3]), fx, fy, cx, cy, width, height)


def describe_frame(file_path: str, camera: Camera) -> Entry:
    """What `read_camera` reads."""
    lens = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy}
    matrix = rigid(camera.rotation * _OPENCV_FROM_OPENGL, camera.position).tolist()
    return {"file_path": file_path, "transform_matrix": matrix, **lens, "w": camera.width, "h": camera.height}


def _distortion(path: Path, frame: Entry, camera: Camera) -> Distortion | None:
    k1, k2, k3, k4, p1, p2 = (float(frame.get(key, 0)) for key in ("k1", "k2", "k3", "k4", "p1", "p2"))
    model = (frame.get("camera_model") or "OPENCV").strip().upper()
    pinhole = (camera.fx, camera.fy, camera.cx, camera.cy)
    if model == "OPENCV_FISHEYE" or frame.get("is_fisheye"):
        return Distortion("OPENCV_FISHEYE", (*pinhole, k1, k2, k3, k4))
    if model not in _PERSPECTIVE_MODELS:
        raise UserError(
            f"{path} uses the camera model {model}, which cannot be undistorted. "
            "Export it with PINHOLE, OPENCV or OPENCV_FISHEYE cameras."
        )
    terms = (k1, k2, p1, p2, k3, k4, 0.0, 0.0)
    return Distortion("FULL_OPENCV", (*pinhole, *terms)) if any(terms) else None


def _points(path: Path) -> Float[np.ndarray, "points 3"]:
    from trimesh.exchange.ply import load_ply

    try:
        limits.require_size(path, limits.MODEL_BYTES)
        with path.open("rb") as file:
            points = np.asarray(load_ply(file, skip_materials=True).get("vertices", ()), dtype=np.float64)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"Cannot read the point cloud {path} ({error}). Restore it, or remove ply_file_path from "
            "transforms.json."
        ) from error
    limits.require_at_most(len(points), limits.POINTS, "points", path, "Thin them out.")
    return points.reshape(-1, 3)
