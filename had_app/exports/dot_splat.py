"""antimatter15's `.splat`: 32 bytes each, without harmonics."""

import numpy as np

from had_app.exports.packing import quantised, rgba
from had_app.splats.splats import Splats


def encode_dot_splat(splats: Splats) -> bytes:
    """The most visible come first, since viewers draw the file while it arrives."""
    splats = splats.rows(
        (splats.log_scales.sum(dim=1).exp() * splats.opacity_logits.sigmoid()).argsort(descending=True)
    )
    floats = np.hstack([splats.means.numpy(), splats.log_scales.exp().numpy()], dtype="<f4")
    rotations = (splats.wxyz.numpy() * 128 + 128).round().clip(0, 255)
    return (
        np.hstack([floats.view(np.uint8), quantised(rgba(splats), 8), rotations]).astype(np.uint8).tobytes()
    )
