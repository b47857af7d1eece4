"""Splats as INRIA-layout PLY files, in the input's coordinates."""

import math
import re
from pathlib import Path

import numpy as np
import torch

from had_app.errors import UserError
from had_app.scene.frame import Frame
from had_app.splats.splats import Splats

_MAX_ORIGIN = 1000
"""In working units. Further out, float32 positions would be coarser than a tenth of a pixel."""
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


def encode_ply(splats: Splats, frame: Frame) -> bytes:
    """Non-finite splats are left out. Harmonics are padded to degree 3, which some viewers insist on."""
    finite = splats.is_finite()
    splats = splats.map(lambda tensor: tensor.detach()[finite].cpu())
    offset = np.round(frame.origin) if np.abs(frame.origin).max() > _MAX_ORIGIN * frame.unit else np.zeros(3)
    rest = torch.nn.functional.pad(splats.sh_rest.transpose(1, 2), (0, _REST - splats.sh_rest.shape[1]))
    columns = [
        frame.points_to_input(splats.means.numpy()) - offset,
        np.zeros((len(splats), 3)),
        splats.sh_dc.numpy(),
        rest.flatten(1).numpy(),
        splats.opacity_logits[:, None].numpy(),
        splats.log_scales.numpy() + math.log(frame.unit),
        torch.nn.functional.normalize(splats.wxyz, dim=1).numpy(),
    ]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(["comment offset {!r} {!r} {!r}".format(*offset.tolist())] if offset.any() else []),
        f"element vertex {len(splats)}",
        *(f"property float {name}" for names in _names(_REST).values() for name in names),
        "end_header\n",
    ]
    return "\n".join(header).encode() + np.concatenate(columns, axis=1, dtype="<f4").tobytes()


def read_ply(path: Path, frame: Frame) -> Splats:
    """The file's splats, moved into `frame`."""
    from trimesh.exchange.ply import load_ply

    try:
        with path.open("rb") as file:
            found = _OFFSET.search(file.read(4096).partition(b"end_header")[0])
            file.seek(0)
            rows = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]["data"]
        offset = np.array([float(value) for value in found.groups()]) if found else np.zeros(3)
        rest = sum(name.startswith("f_rest_") for name in rows.dtype.names) // 3
        if rest not in (0, 3, 8, 15):
            raise ValueError(f"it has {rest} harmonics per colour")
        fields: dict[str, np.ndarray] = {
            key: np.array([rows[name] for name in names], dtype=np.float32).reshape(len(names), len(rows)).T
            for key, names in _names(rest).items()
            if key != "normals"
        }
    except (OSError, ValueError, KeyError, IndexError, AttributeError) as error:
        raise UserError(f"{path} is not a whole binary splat PLY ({error}). Export it again.") from error
    fields["means"] = frame.points_from_input(fields["means"] + offset)
    fields["log_scales"] -= math.log(frame.unit)
    fields["opacity_logits"] = fields["opacity_logits"][:, 0]
    fields["sh_rest"] = fields["sh_rest"].reshape(len(rows), 3, rest).transpose(0, 2, 1)
    return Splats(**{key: torch.tensor(value).float().contiguous() for key, value in fields.items()})
