"""Three-vectors and quaternions as tuples, which Numba keeps in registers."""

import numpy as np
from jaxtyping import Float32

from had_app.threads import inlined, single

Vec = tuple[float, float, float]
Mat = tuple[Vec, Vec, Vec]
"""Three rows."""
Quat = tuple[float, float, float, float]

_1, _2 = single(1), single(2)


@inlined
def row(array: Float32[np.ndarray, "n 3"], index: int) -> Vec:
    return array[index, 0], array[index, 1], array[index, 2]


@inlined
def set_row(array: Float32[np.ndarray, "n 3"], index: int, a: Vec) -> None:
    array[index, 0], array[index, 1], array[index, 2] = a


@inlined
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def times(a: Vec, b: Vec) -> Vec:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def mix(s: float, a: Vec, t: float, b: Vec) -> Vec:
    """s a + t b."""
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inlined
def apply(m: Mat, a: Vec) -> Vec:
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@inlined
def apply_transposed(m: Mat, a: Vec) -> Vec:
    return mix(_1, mix(a[0], m[0], a[1], m[1]), a[2], m[2])


@inlined
def rotation_matrix(unit_wxyz: Quat) -> Mat:
    w, x, y, z = unit_wxyz
    return (
        (_1 - _2 * (y * y + z * z), _2 * (x * y - w * z), _2 * (x * z + w * y)),
        (_2 * (x * y + w * z), _1 - _2 * (x * x + z * z), _2 * (y * z - w * x)),
        (_2 * (x * z - w * y), _2 * (y * z + w * x), _1 - _2 * (x * x + y * y)),
    )
