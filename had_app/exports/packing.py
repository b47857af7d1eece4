"""Steps that the compact formats share."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from had_app.splats.splats import SH_DC, Splats


def quantised(shares: Float[np.ndarray, "*shape"], bits: int) -> Int[np.ndarray, "*shape"]:
    """From 0..1."""
    return (shares.clip(0, 1) * (2**bits - 1)).round().astype(np.uint32)


def shares_of(
    values: Float[np.ndarray, "..."], low: Float[np.ndarray, "..."], high: Float[np.ndarray, "..."]
) -> Float[np.ndarray, "..."]:
    return (values - low) / np.where(high > low, high - low, 1)


def rgba(splats: Splats) -> Float[np.ndarray, "n 4"]:
    return np.column_stack([0.5 + SH_DC * splats.sh_dc.numpy(), splats.opacity_logits.sigmoid().numpy()])


def smallest_three(
    quaternions: Float[np.ndarray, "n 4"],
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "n 3"]]:
    """Which component of each unit quaternion is largest, and with that one positive, the others in -1..1."""
    largest = np.abs(quaternions).argmax(axis=1)[:, None]
    signed = quaternions * np.sign(np.take_along_axis(quaternions, largest, axis=1)) * 2**0.5
    return largest[:, 0].astype(np.uint32), signed[np.arange(4) != largest].reshape(-1, 3)


def neighbourly_order(points: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, " n"]:
    """Runs of this order lie close together, however unevenly the points are spread."""
    return KDTree(points, leafsize=32).indices
