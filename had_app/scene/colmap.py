"""Reading COLMAP models, binary or text."""

from pathlib import Path
from typing import Any

import numpy as np

from had_app.errors import UserError
from had_app.isolation import isolated
from had_app.scene import limits
from had_app.scene.camera import Camera, rigid
from had_app.scene.capture import Capture, Shot
from had_app.scene.colmap_check import check_binary_model
from had_app.scene.lenses import Distortion, straighten
from had_app.scene.locate import find_photos, photo_folders

_MODEL_PARENTS = (
    "sparse",
    "colmap/sparse",
    "colmap_sparse",
    "colmap_text",
    "colmap",
    "distorted/sparse",
    ".",
)
_SIGNS = ("cameras.bin", "cameras.txt", "images.bin", "points3D.bin", "points3D.txt")
"""Any one of these marks a model, so that an incomplete one is reported and not taken for plain photos."""
_DAMAGED = (
    "The COLMAP model in {} is damaged or incomplete ({}). It needs whole cameras, images and points3D "
    "files: copy or export them again."
)


def find_models(folder: Path) -> list[Path]:
    """The model folders of a scene. COLMAP writes several when the photos do not all connect."""
    for parent in _MODEL_PARENTS:
        places = [folder / parent, *sorted((folder / parent).glob("[0-9]*"))]
        found = [p for p in places if any((p / name).is_file() for name in _SIGNS)]
        if found:
            return found
    return []


def read_colmap(folder: Path, models: list[Path], photo_folder: str) -> Capture:
    """Read whichever of `models` places the most photos."""
    files = [path for model in models for path in model.iterdir() if path.suffix in (".bin", ".txt")]
    for path in files:
        limits.require_size(path, limits.MODEL_BYTES)
    places = [*photo_folders(folder, photo_folder), folder]
    if folder in models:  # The model's own folder was given, so the photos are further up.
        places += [place for parent in folder.resolve().parents[:2] for place in photo_folders(parent)[:1]]
    patience = 60 + sum(path.stat().st_size for path in files) / 2e6
    failure = _DAMAGED.format(models[0], "{cause}")
    return isolated(_read, folder, models, places, failure=failure, patience=patience)


def _read(folder: Path, models: list[Path], places: list[Path]) -> Capture:
    source, model = max(((path, _open(path)) for path in models), key=lambda pair: pair[1].num_reg_images())
    images = [image for image in model.images.values() if image.has_pose]
    names = [image.name.replace("\\", "/") for image in images]
    rows = {point_id: row for row, point_id in enumerate(sorted(model.point3D_ids()))}
    points = np.empty((len(rows), 2, 3))
    for point_id, row in rows.items():
        point = model.point3D(point_id)
        points[row] = point.xyz, point.color
    shots = []
    for name, path, image in zip(names, find_photos(folder, names, places), images, strict=True):
        seen = [rows[p.point3D_id] for p in image.get_observation_points2D() if p.point3D_id in rows]
        # Some tools write points and leave out who sees them.
        point_ids = np.unique(np.array(seen, dtype=np.int64)) if seen else None
        shots.append(Shot(name, path, _camera(image, source), point_ids=point_ids))
    shots = straighten(shots, [_distortion(image.camera) for image in images], source)
    notes = [f"{source.parent} holds {len(models)} separate models. The largest, {source.name}, is used."]
    return Capture(source, tuple(shots), points[:, 0], points[:, 1] / 255, tuple(notes[: len(models) - 1]))


def _open(path: Path) -> Any:
    from had_app.scene.native import pycolmap

    check_binary_model(path)
    try:
        model = pycolmap.Reconstruction(path)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise UserError(_DAMAGED.format(path, error)) from error
    limits.require_at_most(model.num_points3D(), limits.POINTS, "points", path, "Thin them out.")
    return model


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


def _distortion(camera: Any) -> Distortion | None:
    straight = camera.is_undistorted() and not camera.is_perspective_fisheye()
    return None if straight else Distortion(camera.model_name, tuple(camera.params.tolist()))
