"""Turning COLMAP's camera models into pinhole cameras. This uses pycolmap, so call it isolated."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.scene.capture import Lens, Shot, check_camera

_KNOTS = 65


class Distortion(NamedTuple):
    """In COLMAP's terms."""

    model: str
    params: tuple[float, ...]


def straighten(shots: Sequence[Shot], distortions: Sequence[Distortion | None], source: Path) -> list[Shot]:
    """Each distorted shot gets the widest pinhole camera that has no blank pixel."""
    straight = []
    for shot, distortion in zip(shots, distortions, strict=True):
        check_camera(shot.camera, shot.name, source)
        if distortion is not None:
            camera, lens = _pinhole(distortion, shot.camera.width, shot.camera.height, source)
            shot = replace(shot, camera=camera.posed(shot.camera.rotation, shot.camera.position), lens=lens)
        straight.append(shot)
    return straight


@cache
def _pinhole(distortion: Distortion, width: int, height: int, source: Path) -> tuple[Camera, Lens]:
    from had_app.scene.native import pycolmap

    refusal = UserError(
        f"{source} has a {distortion.model} camera that cannot be undistorted: {distortion.params}. "
        "Calibrate it again."
    )
    if not np.isfinite(distortion.params).all() or max(width, height) > 100_000:
        raise refusal
    bent = pycolmap.Camera(model=distortion.model, width=width, height=height, params=distortion.params)
    straight = pycolmap.undistort_camera(pycolmap.UndistortCameraOptions(), bent)
    fx, fy, cx, cy = straight.params.tolist()
    camera = Camera(np.eye(4), fx, fy, cx, cy, straight.width, straight.height)
    ticks = (np.linspace(0, side, _KNOTS) for side in (camera.width, camera.height))
    knots = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 2)
    grid = 2 * bent.img_from_cam(camera.unproject(knots, np.ones(len(knots)))) / (width, height) - 1
    if not np.isfinite(grid).all():
        raise refusal
    return camera, Lens((width, height), grid.reshape(_KNOTS, _KNOTS, 2).astype(np.float32))
