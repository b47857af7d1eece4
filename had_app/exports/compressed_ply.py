"""PlayCanvas's compressed PLY: chunks of 256 splats, each quantised within its own ranges."""

import numpy as np
import torch
from jaxtyping import Float, Int

from had_app.exports.packing import neighbourly_order, quantised, rgba, shares_of, smallest_three
from had_app.splats.splats import Splats

_CHUNK = 256
_FAR = 3.0
_RANGES = [
    f"{end}_{name}"
    for names in (("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b"))
    for end in ("min", "max")
    for name in names
]


def encode_compressed_ply(splats: Splats) -> bytes:
    splats = _chunked(splats)
    colors, ranges, shares = rgba(splats), [], []
    for values in (splats.means.numpy(), splats.log_scales.numpy().clip(-20, 20), colors[:, :3]):
        low, high = (
            end.reduceat(values, np.arange(0, len(values), _CHUNK)) for end in (np.minimum, np.maximum)
        )
        ranges += [low, high]
        shares.append(shares_of(values, *(end.repeat(_CHUNK, axis=0)[: len(values)] for end in (low, high))))
    largest, others = smallest_three(splats.wxyz.numpy())
    words = [
        _packed(shares[0], (11, 10, 11)),
        largest << 30 | _packed(others / 2 + 0.5, (10, 10, 10)),
        _packed(shares[1], (11, 10, 11)),
        _packed(np.column_stack([shares[2], colors[:, 3]]), (8, 8, 8, 8)),
    ]
    rest = (splats.sh_rest.transpose(1, 2).flatten(1).numpy() * 32 + 128).clip(0, 255).astype(np.uint8)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element chunk {len(ranges[0])}",
        *(f"property float {name}" for name in _RANGES),
        f"element vertex {len(splats)}",
        *(f"property uint packed_{name}" for name in ("position", "rotation", "scale", "color")),
        *([f"element sh {len(splats)}"] if rest.size else []),
        *(f"property uchar f_rest_{index}" for index in range(rest.shape[1])),
        "end_header\n",
    ]
    tables = np.hstack(ranges, dtype="<f4"), np.column_stack(words).astype("<u4"), rest
    return "\n".join(header).encode() + b"".join(table.tobytes() for table in tables)


def _chunked(splats: Splats) -> Splats:
    """One distant splat, such as the backdrop's, would coarsen its whole chunk. So those come last, and
    invisible copies fill up the chunk before them."""
    means = splats.means.numpy()
    distances = np.linalg.norm(means - np.median(means, axis=0), axis=1)
    is_far = distances > _FAR * np.percentile(distances, 90)
    near, far = (rows[neighbourly_order(means[rows])] for rows in map(np.flatnonzero, (~is_far, is_far)))
    filling = near[-1:].repeat(-len(near) % _CHUNK if len(far) else 0)
    ordered = splats.rows(torch.from_numpy(np.concatenate([near, filling, far])))
    ordered.opacity_logits[len(near) : len(near) + len(filling)] = -20
    return ordered


def _packed(shares: Float[np.ndarray, "n fields"], widths: tuple[int, ...]) -> Int[np.ndarray, " n"]:
    word = np.zeros(len(shares), np.uint32)
    for column, bits in zip(shares.T, widths, strict=True):
        word = word << bits | quantised(column, bits)
    return word
