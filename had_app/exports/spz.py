"""Niantic's SPZ in version 3, which readers of version 4 also open."""

import gzip
import math
import struct

import numpy as np

from had_app.errors import UserError
from had_app.exports.packing import quantised, smallest_three
from had_app.raster.turning import turned
from had_app.splats.splats import Splats

_RUB_FROM_RDF = np.diag([1.0, -1.0, -1.0])
_LOG_SCALES = (-10, 255 / 16 - 10)


def encode_spz(splats: Splats) -> bytes:
    splats = turned(splats, _RUB_FROM_RDF)
    # Positions are 24-bit fixed point, so the scene's size decides where the point goes.
    fraction = min(math.floor(math.log2((2**23 - 2) / max(splats.means.abs().max().item(), 1e-9))), 23)
    sizes = splats.log_scales.amax(dim=1)
    if fraction < 0 or not _LOG_SCALES[0] + 1 < sizes.median() < _LOG_SCALES[1] - 2:
        raise UserError(
            f"SPZ holds sizes from {math.exp(_LOG_SCALES[0]):.5f} to {math.exp(_LOG_SCALES[1]):.0f} units, "
            f"and these splats are about {sizes.median().exp():.2g}. Export them upright, which rescales "
            "them, or as PLY."
        )
    means = (splats.means.double().numpy() * 2**fraction).round().astype("<i4", order="C")
    largest, others = smallest_three(splats.wxyz.numpy()[:, [1, 2, 3, 0]])
    fields = (others < 0).astype(np.uint32) << 9 | quantised(np.abs(others), 9)
    parts = [
        means.view(np.uint8).reshape(-1, 4)[:, :3],
        255 * splats.opacity_logits.sigmoid().numpy(),
        255 * (0.15 * splats.sh_dc.numpy() + 0.5),
        16 * (splats.log_scales.numpy() - _LOG_SCALES[0]),
        (largest << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]).astype("<u4").view(np.uint8),
        128 * splats.sh_rest.numpy() + 128,
    ]
    header = struct.pack("<4sIIBBBB", b"NGSP", 3, len(splats), splats.sh_degree, fraction, 0, 0)
    body = b"".join(part.round().clip(0, 255).astype(np.uint8).tobytes() for part in parts)
    return gzip.compress(header + body, compresslevel=3, mtime=0)
