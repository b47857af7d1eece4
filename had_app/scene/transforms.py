"""Reading `transforms.json`, as nerfstudio and instant-ngp write it."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from had_app.errors import UserError
from had_app.scene.camera import Camera, rigid
from had_app.scene.capture import Capture, Lens, Shot

_OPENCV_FROM_OPENGL = np.array([1.0, -1.0, -1.0])
_PERSPECTIVE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV")


def read_transforms(path: Path) -> Capture:
    try:
        document = json.loads(path.read_bytes())
        # A frame's own intrinsics override the file's.
        shots = tuple(read_frame(path, document | frame) for frame in document["frames"])
        cloud = document.get("ply_file_path")
        points = _points(path.parent / cloud.replace("\\", "/")) if cloud else np.empty((0, 3))
    except KeyError as error:
        raise UserError(f"{path} has no {error} entry. Add it, or export the file again.") from error
    except (OSError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise UserError(f"{path} is not a valid transforms file ({error}). Export it again.") from error
    return Capture(path, shots, points)


def read_frame(path: Path, frame: dict[str, Any]) -> Shot:
    frame = {key: value for key, value in frame.items() if value is not None}
    name = frame["file_path"].replace("\\", "/").removeprefix("./")
    matrix = np.array(frame["transform_matrix"], dtype=np.float64)
    if matrix.shape not in ((4, 4), (3, 4)):
        raise ValueError(f"the transform_matrix of {name} is not 4 x 4")
    width, height = round(float(frame["w"])), round(float(frame["h"]))
    if "fl_x" not in frame and "camera_angle_x" in frame:
        fx = width / (2 * math.tan(float(frame["camera_angle_x"]) / 2))
    else:
        fx = float(frame["fl_x"])
    fy = float(frame.get("fl_y", fx))
    cx, cy = float(frame.get("cx", width / 2)), float(frame.get("cy", height / 2))
    pose = rigid(matrix[:3, :3] * _OPENCV_FROM_OPENGL, matrix[:3, 3])
    camera = Camera(pose, fx, fy, cx, cy, width, height)
    return Shot(name, path.parent / name, camera, _lens(path, frame, (fx, fy, cx, cy)))


def _lens(path: Path, frame: dict[str, Any], pinhole: tuple[float, ...]) -> Lens | None:
    k1, k2, k3, k4, p1, p2 = (float(frame.get(key, 0)) for key in ("k1", "k2", "k3", "k4", "p1", "p2"))
    model = (frame.get("camera_model") or "OPENCV").strip().upper()
    if model == "OPENCV_FISHEYE" or frame.get("is_fisheye"):
        return Lens("OPENCV_FISHEYE", (*pinhole, k1, k2, k3, k4))
    if model not in _PERSPECTIVE_MODELS:
        raise UserError(
            f"{path} uses the camera model {model}, which cannot be undistorted. "
            "Export it with PINHOLE, OPENCV or OPENCV_FISHEYE cameras."
        )
    distortion = (k1, k2, p1, p2, k3, k4, 0.0, 0.0)
    return Lens("FULL_OPENCV", (*pinhole, *distortion)) if any(distortion) else None


def _points(path: Path) -> Float[np.ndarray, "points 3"]:
    from trimesh.exchange.ply import load_ply

    try:
        with path.open("rb") as file:
            return np.asarray(load_ply(file).get("vertices", ()), dtype=np.float64).reshape(-1, 3)
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise UserError(
            f"Cannot read the point cloud {path} ({error}). Restore it, or remove ply_file_path from "
            "transforms.json."
        ) from error
