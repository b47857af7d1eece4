"""Real spherical harmonics of degrees 1 to 3, in the order and signs of INRIA's PLY files."""

import numpy as np
from jaxtyping import Float32

from had_app.threads import inlined, single

_A = single(0.4886025119029199)
_B0, _B1, _B2 = single(1.0925484305920792), single(0.31539156525252005), single(0.5462742152960396)
_C0, _C1, _C2 = single(0.5900435899266435), single(2.890611442640554), single(0.4570457994644658)
_C3, _C4 = single(0.3731763325901154), single(1.445305721320277)
_1, _2, _3, _5 = single(1), single(2), single(3), single(5)


@inlined
def fill_basis(x: float, y: float, z: float, degree: int, basis: Float32[np.ndarray, "15"]) -> None:
    """Evaluate the functions up to `degree` (at least 1) for the unit vector (x, y, z)."""
    basis[0], basis[1], basis[2] = -_A * y, _A * z, -_A * x
    xx, yy, zz = x * x, y * y, z * z
    if degree > 1:
        basis[3], basis[4], basis[5] = _B0 * x * y, -_B0 * y * z, _B1 * (_3 * zz - _1)
        basis[6], basis[7] = -_B0 * x * z, _B2 * (xx - yy)
    if degree > 2:
        basis[8], basis[9] = -_C0 * y * (_3 * xx - yy), _C1 * x * y * z
        basis[10], basis[11] = -_C2 * y * (_5 * zz - _1), _C3 * z * (_5 * zz - _3)
        basis[12], basis[13] = -_C2 * x * (_5 * zz - _1), _C4 * z * (xx - yy)
        basis[14] = -_C0 * x * (xx - _3 * yy)


@inlined
def direction_gradient(
    x: float, y: float, z: float, degree: int, g: Float32[np.ndarray, "15"]
) -> tuple[float, float, float]:
    """Carry `g`, the gradient of the basis, back to (x, y, z). Only its part along the sphere counts."""
    gx, gy, gz = -_A * g[2], -_A * g[0], _A * g[1]
    if degree > 1:
        gx += _B0 * (y * g[3] - z * g[6]) + _2 * _B2 * x * g[7]
        gy += _B0 * (x * g[3] - z * g[4]) - _2 * _B2 * y * g[7]
        gz += _2 * _3 * _B1 * z * g[5] - _B0 * (y * g[4] + x * g[6])
    if degree > 2:
        ring, twice_xy, polar = x * x - y * y, _2 * x * y, _5 * z * z - _1
        gx += -_3 * _C0 * (twice_xy * g[8] + ring * g[14]) + _C1 * y * z * g[9]
        gx += _2 * _C4 * x * z * g[13] - _C2 * polar * g[12]
        gy += _3 * _C0 * (twice_xy * g[14] - ring * g[8]) + _C1 * x * z * g[9]
        gy -= _2 * _C4 * y * z * g[13] + _C2 * polar * g[10]
        gz += _C1 * x * y * g[9] - _2 * _5 * _C2 * z * (y * g[10] + x * g[12])
        gz += _3 * _C3 * polar * g[11] + _C4 * ring * g[13]
    return gx, gy, gz
