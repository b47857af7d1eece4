"""Reading COLMAP models, binary or text."""

from pathlib import Path
from typing import Any

import numpy as np

from had_app.errors import UserError
from had_app.scene.camera import Camera, rigid
from had_app.scene.capture import Capture, Lens, Shot
from had_app.scene.colmap_check import check_binary_model

_MODEL_PARENTS = ("sparse", "colmap/sparse", "colmap_sparse", ".")
_PHOTO_FOLDERS = ("images", ".", "images_2", "images_4", "images_8")


def find_models(folder: Path) -> list[Path]:
    """The model folders of a scene. COLMAP writes several when the photos do not all connect."""
    for parent in _MODEL_PARENTS:
        places = [folder / parent, *sorted((folder / parent).glob("[0-9]*"))]
        found = [p for p in places if (p / "cameras.bin").is_file() or (p / "cameras.txt").is_file()]
        if found:
            return found
    return []


def read_colmap(folder: Path, models: list[Path], photo_folder: str) -> Capture:
    """Read whichever of `models` places the most photos."""
    source, model = max(((path, _open(path)) for path in models), key=lambda pair: pair[1].num_reg_images())
    images = [image for image in model.images.values() if image.has_pose]
    names = [image.name.replace("\\", "/") for image in images]
    photos = max(
        (folder / name for name in (photo_folder, *_PHOTO_FOLDERS)),
        key=lambda place: sum((place / name).is_file() for name in names),
    )
    rows = {point_id: row for row, point_id in enumerate(sorted(model.point3D_ids()))}
    points = np.array([(point.xyz, point.color / 255) for point in map(model.point3D, rows)]).reshape(
        -1, 2, 3
    )
    shots = []
    for name, image in zip(names, images, strict=True):
        seen = [rows[p.point3D_id] for p in image.get_observation_points2D() if p.point3D_id in rows]
        point_ids = np.unique(np.array(seen, dtype=np.int64))
        shots.append(Shot(name, photos / name, _camera(image, source), _lens(image.camera), point_ids))
    return Capture(source, tuple(shots), points[:, 0], points[:, 1])


def _open(path: Path) -> Any:
    from had_app.scene.native import pycolmap

    check_binary_model(path)
    try:
        return pycolmap.Reconstruction(path)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise UserError(
            f"The COLMAP model in {path} is damaged or incomplete ({error}). It needs whole cameras, images "
            "and points3D files: copy or export them again."
        ) from error


def _camera(image: Any, source: Path) -> Camera:
    lens = image.camera
    if not lens.is_perspective():
        raise UserError(
            f"{source} uses the camera model {lens.model_name}, which cannot be undistorted. "
            "Cut the panoramas into perspective views and solve those."
        )
    pose = image.cam_from_world().inverse()
    return Camera(
        rigid(pose.rotation.matrix(), pose.translation),
        lens.focal_length_x,
        lens.focal_length_y,
        lens.principal_point_x,
        lens.principal_point_y,
        lens.width,
        lens.height,
    )


def _lens(camera: Any) -> Lens | None:
    straight = camera.is_undistorted() and not camera.is_perspective_fisheye()
    return None if straight else Lens(camera.model_name, tuple(camera.params.tolist()))
