"""Turning splats as a whole. It stands beside the rasteriser because it needs that one's harmonics."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from had_app.raster.cpu.harmonics import fill_basis
from had_app.splats.splats import Splats


def turned(splats: Splats, rotation: Float[np.ndarray, "3 3"]) -> Splats:
    """They look from a turned camera as they did from the original."""
    w, x, y, z = Rotation.from_matrix(rotation).as_quat(scalar_first=True)
    product = [[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]]
    count, new = splats.sh_rest.shape[1], splats.means.new_tensor
    return replace(
        splats,
        means=splats.means @ new(rotation).T,
        wxyz=splats.wxyz @ new(product),
        sh_rest=torch.einsum("ab,nbc->nac", new(_mixing(rotation)[:count, :count]), splats.sh_rest),
    )


def _mixing(rotation: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "15 15"]:
    """A turned harmonic is exactly a sum of the others of its degree, so a few samples determine how."""
    directions = Rotation.random(40, np.random.default_rng(0)).apply((0, 0, 1))
    before, after = np.empty((2, len(directions), 15))
    for direction, old, new in zip(directions, before, after, strict=True):
        fill_basis.py_func(*direction, 3, old)  # type: ignore[attr-defined]
        fill_basis.py_func(*(rotation @ direction), 3, new)  # type: ignore[attr-defined]
    return np.linalg.lstsq(after, before)[0]
