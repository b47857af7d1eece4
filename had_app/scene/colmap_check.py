"""Checking that COLMAP's binary files are whole.

pycolmap reads past the end of a truncated file without complaint, and returns garbage or exhausts memory.
Each file is a count and that many records, so stepping over the records must end exactly at its end.
"""

import struct
from pathlib import Path

from had_app.errors import UserError


def check_binary_model(folder: Path) -> None:
    for name, skip in _RECORDS.items():
        path = folder / name
        if not path.is_file():
            continue
        try:
            data, end = path.read_bytes(), 8
            for _ in range(_number("Q", data, 0)):
                end = skip(data, end)
            if end != len(data):
                raise ValueError("its length does not match its records")
        except (OSError, struct.error, ValueError, OverflowError) as error:
            raise UserError(
                f"{path} is truncated or damaged. Copy or export the COLMAP model again."
            ) from error


def _number(kind: str, data: bytes, at: int) -> int:
    return struct.unpack_from(f"<{kind}", data, at)[0]


def _camera(data: bytes, at: int) -> int:
    from had_app.scene.native import pycolmap

    model = pycolmap.CameraModelId(_number("i", data, at + 4))
    return at + 24 + 8 * len(pycolmap.Camera.create_from_model_id(0, model, 1, 1, 1).params)


def _image(data: bytes, at: int) -> int:
    at = data.index(b"\0", at + 64) + 1
    return at + 8 + 24 * _number("Q", data, at)


def _point(data: bytes, at: int) -> int:
    return at + 51 + 8 * _number("Q", data, at + 43)


def _frame(data: bytes, at: int) -> int:
    return at + 68 + 16 * _number("I", data, at + 64)


def _rig(data: bytes, at: int) -> int:
    sensors, at = _number("I", data, at + 4), at + 8
    for sensor in range(sensors):  # The first is the reference; the others may carry a pose.
        at += 9 + 56 * _number("B", data, at + 8) if sensor else 8
    return at


_RECORDS = {
    "cameras.bin": _camera,
    "images.bin": _image,
    "points3D.bin": _point,
    "frames.bin": _frame,
    "rigs.bin": _rig,
}
