"""Ray casting through textured boxes and ellipsoids, with hard shadows and a highlight."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from had_app.scene.camera import Camera
from had_app.threads import inlined, kernel

Vector = tuple[float, float, float]


class Shapes(NamedTuple):
    """Each is the box or the ball of radius 1 under an affine map. The first encloses the others."""

    local_from_world: Float[np.ndarray, "n 3 3"]
    centres: Float[np.ndarray, "n 3"]
    sizes: Float[np.ndarray, "n 3"]
    is_box: np.ndarray
    paints: np.ndarray
    """Indices into `textures`. A box's faces count up from theirs."""
    gloss: Float[np.ndarray, " n"]
    textures: Float[np.ndarray, "t side side 3"]
    densities: Float[np.ndarray, " t"]
    """Texels per unit of length."""
    sun: Vector


def trace(shapes: Shapes, camera: Camera) -> tuple[Float[np.ndarray, "h w 3"], Float[np.ndarray, "h w"]]:
    """Colour and depth."""
    pixels = camera.pixel_centres()
    rays = camera.unproject(pixels, np.ones(len(pixels))) - camera.position
    layers = np.empty((len(rays), 4))
    _shade(shapes, np.square(shapes.sizes).sum(axis=1), tuple(camera.position), rays, layers)
    picture = layers.reshape(camera.height, camera.width, 4)
    return picture[..., :3], picture[..., 3]


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _along(start: Vector, ray: Vector, t: float) -> Vector:
    return start[0] + t * ray[0], start[1] + t * ray[1], start[2] + t * ray[2]


@inlined
def _mapped(m: np.ndarray, v: Vector) -> Vector:
    return _dot(m[0], v), _dot(m[1], v), _dot(m[2], v)


@inlined
def _first_hit(
    shapes: Shapes, reach: np.ndarray, start: Vector, ray: Vector, first: int
) -> tuple[float, int]:
    nearest, found, length = np.inf, -1, _dot(ray, ray)
    for index in range(first, len(reach)):
        away = _along(start, shapes.centres[index], -1.0)
        if (_dot(away, away) - reach[index]) * length > _dot(away, ray) ** 2:
            continue
        o, d = _mapped(shapes.local_from_world[index], away), _mapped(shapes.local_from_world[index], ray)
        if shapes.is_box[index]:
            enter, leave = -np.inf, np.inf
            for axis in range(3):
                a, b = (-1 - o[axis]) / d[axis], (1 - o[axis]) / d[axis]
                enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
        else:
            middle = -_dot(o, d) / _dot(d, d)
            half = np.sqrt(middle**2 - (_dot(o, o) - 1) / _dot(d, d))
            enter, leave = middle - half, middle + half
        t = leave if index == 0 else enter
        if enter < leave and 1e-4 < t < nearest:
            nearest, found = t, index
    return nearest, found


@kernel
def _shade(shapes: Shapes, reach: np.ndarray, eye: Vector, rays: np.ndarray, layers: np.ndarray) -> None:
    side = shapes.textures.shape[1]
    for pixel in range(len(rays)):
        ray = rays[pixel, 0], rays[pixel, 1], rays[pixel, 2]
        t, index = _first_hit(shapes, reach, eye, ray, 0)
        point, m = _along(eye, ray, t), shapes.local_from_world[index]
        local = _mapped(m, _along(point, shapes.centres[index], -1.0))
        axis = 0 if abs(local[0]) > max(abs(local[1]), abs(local[2])) else 1 + (abs(local[2]) > abs(local[1]))
        paint = shapes.paints[index]
        if shapes.is_box[index]:
            normal = m[axis, 0], m[axis, 1], m[axis, 2]
            paint = (paint + 2 * axis + (local[axis] > 0)) % len(shapes.textures)
        else:
            normal = _mapped(m.T, local)
        normal = _along((0.0, 0.0, 0.0), normal, -np.sign(_dot(normal, ray)) / np.sqrt(_dot(normal, normal)))
        lit = _first_hit(shapes, reach, _along(point, normal, 1e-3), shapes.sun, 1)[1] < 0
        light = 0.7 + 0.15 * normal[2] + 0.3 * lit * max(_dot(normal, shapes.sun), 0)
        mirrored = _dot(_along(ray, normal, -2 * _dot(ray, normal)), shapes.sun) / np.sqrt(_dot(ray, ray))
        across, up = (axis + 1) % 3, (axis + 2) % 3
        u = (local[across] * shapes.sizes[index, across] + index) * shapes.densities[paint]
        v = (local[up] * shapes.sizes[index, up] + index) * shapes.densities[paint]
        # Textures repeat as mirror images, so they have no seams.
        u, v = abs(u % (2 * side - 4) - side + 2), abs(v % (2 * side - 4) - side + 2)
        x, y, texture = int(u), int(v), shapes.textures[paint]
        for c in range(3):
            upper = texture[y, x, c] + (u - x) * (texture[y, x + 1, c] - texture[y, x, c])
            lower = texture[y + 1, x, c] + (u - x) * (texture[y + 1, x + 1, c] - texture[y + 1, x, c])
            albedo = upper + (v - y) * (lower - upper)
            layers[pixel, c] = albedo * light + shapes.gloss[index] * max(mirrored, 0) ** 12
        layers[pixel, 3] = t
