"""The `.npz` that HAD's authors feed to their scorer: photos and generated pictures, with poses."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.scene.capture import check_camera
from had_app.scene.photos import MIN_SIDE, Photo, to_bytes

_LAYOUT = (
    "It needs the arrays ref_images, ref_c2w, ref_intrinsics, hallucinated_images, target_c2w and "
    "target_intrinsics, and may have pred_images."
)


@dataclass(frozen=True, eq=False)
class Generated:
    """Pictures that claim to show one pose."""

    camera: Camera
    pictures: UInt8[Tensor, "k 3 h w"]
    renders: UInt8[Tensor, "k 3 render_h render_w"] | None = None
    """The splat renders that they were made from."""


def read_npz(path: Path) -> tuple[list[Photo], list[Generated]]:
    """The photos, and the generated pictures grouped by pose."""
    try:
        with np.load(path) as file:
            photos, generated = _pictures(file["ref_images"]), _pictures(file["hallucinated_images"])
            renders = (
                _pictures(file["pred_images"]).expand(len(generated), -1, -1, -1)
                if "pred_images" in file
                else None
            )
            sources, targets = _cameras(file, "ref", photos), _cameras(file, "target", generated)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path} ({error}). {_LAYOUT}") from error
    for index, camera in enumerate(sources + targets):
        check_camera(camera, f"picture {index + 1}", path)
    groups: dict[bytes, list[int]] = {}
    for index, camera in enumerate(targets):
        groups.setdefault(camera.to_array().tobytes(), []).append(index)
    return (
        [Photo(f"ref_images[{index}]", camera, photos[index]) for index, camera in enumerate(sources)],
        [
            Generated(targets[ids[0]], generated[ids], None if renders is None else renders[ids])
            for ids in groups.values()
        ],
    )


def _pictures(array: np.ndarray) -> UInt8[Tensor, "n 3 h w"]:
    """One picture or several, channels first or last, in 0..1 or 0..255."""
    stack = torch.tensor(array[None] if array.ndim == 3 else array, dtype=torch.float32)
    stack = stack.permute(0, 3, 1, 2) if stack.shape[-1] == 3 else stack
    if (
        stack.ndim != 4
        or stack.shape[1] != 3
        or min(stack.shape[2:]) < MIN_SIDE
        or not stack.isfinite().all()
    ):
        raise ValueError(f"the {array.shape} array is not finite RGB of {MIN_SIDE} pixels a side or more")
    return to_bytes(stack / 255 if array.dtype == np.uint8 or stack.max() > 2 else stack).contiguous()


def _cameras(file: Mapping[str, np.ndarray], prefix: str, pictures: UInt8[Tensor, "n 3 h w"]) -> list[Camera]:
    """Poses have OpenCV's axes. Intrinsics are fx, fy, cx, cy or a matrix. One may serve for all."""
    count, _, height, width = pictures.shape
    lenses: Float[np.ndarray, "..."] = file[f"{prefix}_intrinsics"]
    if lenses.shape[-2:] == (3, 3):
        lenses = lenses[..., [0, 1, 0, 1], [0, 1, 2, 2]]
    poses = np.broadcast_to(file[f"{prefix}_c2w"], (count, 4, 4)).astype(np.float64)
    return [
        Camera(pose, fx, fy, cx, cy, width, height)
        for pose, (fx, fy, cx, cy) in zip(poses, np.broadcast_to(lenses, (count, 4)).tolist(), strict=True)
    ]
