"""Parametric surfaces with texture coordinates, in metres with z up."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.spatial.transform import Rotation
from textures import Texture

Finish = Literal["matte", "satin", "glazed"]
Grid = Float[np.ndarray, "rows columns 3"]


@dataclass(frozen=True)
class Part:
    """A grid of vertices with one texture stretched over it: rows go down the image."""

    grid: Grid
    texture: Texture
    finish: Finish = "matte"


def place(parts: list[Part], at: ArrayLike, turn: float = 0, scale: float = 1) -> list[Part]:
    """Scale, turn about z by degrees, then move."""
    matrix = scale * Rotation.from_euler("z", turn, degrees=True).as_matrix()
    return [replace(part, grid=part.grid @ matrix.T + at) for part in parts]


def aim(grid: Grid, direction: ArrayLike) -> Grid:
    """Rotate the z axis onto a direction."""
    return grid @ Rotation.align_vectors([direction], [[0, 0, 1]])[0].as_matrix().T


def quad(top_left: ArrayLike, right: ArrayLike, down: ArrayLike) -> Grid:
    v, u = np.mgrid[0:2, 0:2][..., None]
    return np.asarray(top_left, float) + u * np.asarray(right) + v * np.asarray(down)


def box(low: ArrayLike, high: ArrayLike, texture: Texture) -> list[Part]:
    start, end = np.asarray(low, float), np.asarray(high, float)
    x, y, z = np.diag(end - start)
    faces = ((x, y, z), (x, z, y), (y, z, x))
    return [Part(quad(start + side * depth, u, v), texture) for u, v, depth in faces for side in (0, 1)]


def lathe(profile: ArrayLike, rows: int = 40, columns: int = 49) -> Grid:
    """Revolve a smooth curve through (radius, height) knots. The texture's seam faces +y."""
    knots = np.asarray(profile, float)
    length = np.r_[0, np.linalg.norm(np.diff(knots, axis=0), axis=1).cumsum()]
    radius, height = PchipInterpolator(length, knots)(np.linspace(0, length[-1], rows)).T[..., None]
    angle = np.linspace(0, 2 * np.pi, columns)
    return np.stack(np.broadcast_arrays(-radius * np.sin(angle), radius * np.cos(angle), height), -1)


def ball(radius: float, stretch: float = 1, dimple: float = 0, rows: int = 21) -> Grid:
    """A spheroid whose poles are pushed in, or drawn out by a negative dimple."""
    angle = np.linspace(0, np.pi, rows)
    height = np.cos(angle) * (stretch - dimple * np.exp(-((np.sin(angle) / 0.33) ** 2)))
    return lathe(radius * np.c_[np.sin(angle), height], rows, rows + 4)


def tube(path: ArrayLike, start: float, end: float, columns: int = 7) -> Grid:
    """A tapering tube through the points of a path."""
    knots = np.asarray(path, float)
    curve, along = CubicSpline(np.linspace(0, 1, len(knots)), knots), np.linspace(0, 1, 20)
    tangent = curve(along, 1) / np.linalg.norm(curve(along, 1), axis=1, keepdims=True)
    # The normal of the path's best-fit plane never lines up with the tangent.
    side = np.cross(tangent, np.linalg.svd(knots - knots.mean(0))[2][-1])
    side /= np.linalg.norm(side, axis=1, keepdims=True)
    angle = np.linspace(0, 2 * np.pi, columns)[:, None]
    ring = side[:, None] * np.cos(angle) + np.cross(tangent, side)[:, None] * np.sin(angle)
    return curve(along)[:, None] + np.linspace(start, end, 20)[:, None, None] * ring


def blade(length: float, width: float, heading: float, rise: float, droop: float, tip: float = 1) -> Grid:
    """A leaf or petal from the origin. Angles are in radians; a larger tip moves the widest point out."""
    along, across = np.mgrid[0:1:11j, -1:1:5j]
    pitch = rise - droop * along
    half = 0.5 * width * (0.03 + np.abs(np.sin(np.pi * along**tip)) ** 0.75)
    fold = 0.35 * half * across**2
    out = length / 10 * (np.cos(pitch).cumsum(0) - np.cos(rise)) - fold * np.sin(pitch)
    up = length / 10 * (np.sin(pitch).cumsum(0) - np.sin(rise)) + fold * np.cos(pitch)
    ground = (out + 1j * half * across) * np.exp(1j * heading)
    return np.stack([ground.real, ground.imag, up], -1)
