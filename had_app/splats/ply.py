"""Splats as INRIA-layout PLY files, in the input's coordinates."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured

from had_app.errors import UserError
from had_app.scene import limits
from had_app.scene.frame import Frame
from had_app.splats.splats import Splats

_OFFSET = re.compile(rb"^comment offset (\S+) (\S+) (\S+)$", re.MULTILINE)
_REST = 15


def _names(rest: int) -> dict[str, list[str]]:
    return {
        "means": ["x", "y", "z"],
        "normals": ["nx", "ny", "nz"],
        "sh_dc": [f"f_dc_{i}" for i in range(3)],
        "sh_rest": [f"f_rest_{i}" for i in range(3 * rest)],
        "opacity_logits": ["opacity"],
        "log_scales": [f"scale_{i}" for i in range(3)],
        "wxyz": [f"rot_{i}" for i in range(4)],
    }


def in_input_frame(splats: Splats, frame: Frame) -> Splats:
    """Less the frame's offset, on the CPU, and with unit rotations."""
    splats = splats.to("cpu")
    means = torch.from_numpy(frame.points_to_input(splats.means.numpy()) - frame.offset).float()
    lengths = splats.wxyz.norm(dim=1, keepdim=True)
    wxyz = torch.where(lengths > 0, splats.wxyz / lengths, torch.tensor([1.0, 0, 0, 0]))
    return replace(splats, means=means, log_scales=splats.log_scales + math.log(frame.unit), wxyz=wxyz)


def encode_ply(splats: Splats, frame: Frame) -> bytes:
    """Non-finite splats are left out. Harmonics are padded to degree 3, which some viewers insist on."""
    splats, offset = in_input_frame(splats.finite(), frame), frame.offset
    layout = _names(_REST)
    widths = [len(names) for names in layout.values()]
    table = torch.zeros(len(splats), sum(widths))
    columns = dict(zip(layout, table.split(widths, dim=1), strict=True))
    columns["opacity_logits"] = columns["opacity_logits"][:, 0]
    columns["sh_rest"] = columns["sh_rest"].unflatten(1, (3, _REST)).mT[:, : splats.sh_rest.shape[1]]
    for name, values in splats.tensors().items():
        columns[name].copy_(values)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(["comment offset {!r} {!r} {!r}".format(*offset.tolist())] if offset.any() else []),
        f"element vertex {len(splats)}",
        *(f"property float {name}" for names in layout.values() for name in names),
        "end_header\n",
    ]
    return b"".join(["\n".join(header).encode(), table.numpy().astype("<f4", copy=False).data])


def read_ply(path: Path, frame: Frame) -> Splats:
    """The file's splats, moved into `frame`."""
    from trimesh.exchange.ply import load_ply

    try:
        limits.require_size(path, limits.MODEL_BYTES)
        with path.open("rb") as file:
            found = _OFFSET.search(file.read(4096).partition(b"end_header")[0])
            file.seek(0)
            rows = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]["data"]
        offset = np.array([float(value) for value in found.groups()]) if found else np.zeros(3)
        rest = sum(name.startswith("f_rest_") for name in rows.dtype.names) // 3
        if rest not in (0, 3, 8, 15):
            raise ValueError(f"it has {rest} harmonics per colour")
        fields: dict[str, np.ndarray] = {
            key: structured_to_unstructured(rows[names], np.float32) if names else np.empty((len(rows), 0))
            for key, names in _names(rest).items()
            if key != "normals"
        }
    except (OSError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise UserError(
            f"{path} is not a whole binary splat PLY ({error}). Export it again, uncompressed."
        ) from error
    fields["means"] = frame.points_from_input(fields["means"] + offset)
    fields["log_scales"] = fields["log_scales"] - math.log(frame.unit)
    fields["opacity_logits"] = fields["opacity_logits"][:, 0]
    fields["sh_rest"] = fields["sh_rest"].reshape(len(rows), 3, rest).transpose(0, 2, 1)
    return Splats(
        **{key: torch.from_numpy(value.astype(np.float32, order="C")) for key, value in fields.items()}
    )
