"""Random rooms, yards and thickets, and the ways in which people photograph them. Up is z."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from tracing import Shapes

from had_app.scene.camera import Camera, rigid

_TEXTURES, _TEXTURE_SIDE = 40, 256


def _texture(random: Generator, photos: Sequence[Path]) -> Float[np.ndarray, "side side 3"]:
    """A piece of a photo, a mottle, or a nearly blank paint, which stereo cannot match."""
    kind, side = random.choice(3, p=(0.5, 0.3, 0.2)), _TEXTURE_SIDE
    if kind == 0:
        with Image.open(photos[int(random.integers(len(photos)))]) as photo:
            extent = int(random.integers(side, min(photo.size)))
            left, top = (int(random.integers(each - extent)) for each in photo.size)
            piece = photo.convert("RGB").resize((side, side), box=(left, top, left + extent, top + extent))
        colors = np.asarray(piece)[..., random.permutation(3)] / 255
        colors = (colors + colors.mean(axis=2, keepdims=True)) / 2
        return (colors / colors.mean()) ** 0.7 * random.uniform(0.3, 0.55)
    octaves = (gaussian_filter(random.normal(size=(side, side, 2)), (s, s, 0)) * s for s in (1, 3, 9, 27))
    mottle = sum(random.uniform(0.2, 1) * octave for octave in octaves)
    mottle = np.tanh(random.uniform(1, 6) * mottle) * (random.uniform(0.1, 0.3) if kind == 1 else 0.015)
    base = random.uniform(0.15, 0.8) + random.normal(0, 0.07, 3)
    return (base + mottle @ random.normal([[0.8], [0.0]], 0.25, (2, 3))).clip(0, 1)


def random_shapes(random: Generator, photos: Sequence[Path]) -> Shapes:
    """A table with things on it in the middle, plants, and furniture further out than the cameras."""
    room = np.array([*random.uniform(4.5, 9, 2), random.uniform(2.5, 5)])
    parts: list[tuple[Any, ...]] = [
        ((0, 0, room[2] - 1), room, Rotation.identity(), True, random.integers(_TEXTURES))
    ]

    def add(centre: object, size: object, box: bool, paint: int | None = None, tilted: bool = False) -> None:
        turn = Rotation.random(rng=random) if tilted else Rotation.from_rotvec((0, 0, random.uniform(0, 7)))
        parts.append((centre, size, turn, box, random.integers(_TEXTURES) if paint is None else paint))

    def somewhere(nearest: float, farthest: float, height: float) -> Float[np.ndarray, "3"]:
        angle, radius = random.uniform(0, 2 * np.pi), random.uniform(nearest, farthest)
        return np.array([radius * np.cos(angle), radius * np.sin(angle), height])

    add((0, 0, -0.3), (*random.uniform(0.5, 1.1, 2), 0.05), random.random() < 0.6)
    for _ in range(random.integers(3, 10)):
        size = random.uniform(0.05, 0.35, 3)
        add(somewhere(0, 0.9, size[2] - 0.25), size, random.random() < 0.5)
    for _ in range(random.integers(3, 12)):
        add(somewhere(0, 1.3, -0.6), (0.02, 0.02, random.uniform(0.3, 1.2)), True)
    for _ in range(random.integers(10, 30)):
        size = random.uniform(0.1, 0.7, 3) * (1, 1, 2)
        add(somewhere(4, 7, size[2] - 1), size, random.random() < 0.7)
    for plant in range(random.integers(1, 6)):
        centre = somewhere(4, 6, 0.4) if plant else somewhere(0, 0.6, 0.4)
        paint = int(random.integers(_TEXTURES))
        radius = 0.25 if plant == 0 else 0.5
        for _ in range(random.integers(10, 45)):
            add(random.normal(centre, radius), radius * np.array([0.5, 0.2, 0.02]), False, paint, tilted=True)

    centres, sizes, turns, boxes, paints = zip(*parts, strict=True)
    sun = somewhere(0.3, 1.5, 1)
    return Shapes(
        local_from_world=Rotation.concatenate(turns).inv().as_matrix() / np.array(sizes)[:, :, None],
        centres=np.array(centres, dtype=float),
        sizes=np.array(sizes),
        is_box=np.array(boxes),
        paints=np.array(paints),
        gloss=0.4 * random.random(len(parts)) ** 3,
        textures=np.array([_texture(random, photos) for _ in range(_TEXTURES)]),
        densities=random.uniform(60, 200, _TEXTURES),
        sun=tuple(sun / np.linalg.norm(sun)),
    )


def random_cameras(random: Generator, count: int, width: int) -> list[Camera]:
    """All the way round, along an arc, or facing forward from a small patch. They are in order."""
    arc = random.choice([2 * np.pi, random.uniform(1.2, 3.5), random.uniform(0.3, 0.7)], p=(0.35, 0.4, 0.25))
    distance, pitch = random.uniform(2.0, 3.0), random.uniform(0.1, 0.6)
    focal, height = random.uniform(0.7, 1.05) * width, int(width * random.choice([0.66, 0.75]))
    cameras = []
    for angle in arc * (np.arange(count) + random.random(count)) / count:
        rise = pitch + random.uniform(-0.15, 0.15)
        outward = np.array([np.cos(angle) * np.cos(rise), np.sin(angle) * np.cos(rise), np.sin(rise)])
        position = distance * (1 + min(arc, 1.5) * random.uniform(-0.1, 0.1)) * outward
        forward = random.normal(0, 0.12, 3) - position
        turn = Rotation.align_vectors([forward, (0, 0, -1)], [(0, 0, 1), (0, 1, 0)], (np.inf, 1))[0]
        pose = rigid(turn.as_matrix(), position)
        cameras.append(Camera(pose, focal, focal, width / 2, height / 2, width, height))
    return cameras
