"""Procedural textures. Every motif is placed and tinted at random, so no patch repeats another."""

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image, ImageColor, ImageDraw, ImageFont

Texture = Float[np.ndarray, "h w 3"]  # sRGB in [0, 1]

CREAM, NAVY, CORAL, GOLD, TEAL = "#f1e6cf", "#1f3a78", "#d2503a", "#e8ac35", "#267f80"
BRIGHTS = (CORAL, GOLD, TEAL, NAVY, "#8c2f45", "#5d8a4a", "#e08a5a", "#5c8fb8")


def rgb(colour: str) -> Float[np.ndarray, "3"]:
    return np.array(ImageColor.getrgb(colour), np.float32) / 255


def pick(rng: Generator, colours: tuple[str, ...]) -> str:
    return colours[rng.integers(len(colours))]


def noise(
    rng: Generator, size: tuple[int, int], cells: tuple[int, int], octaves: int = 4
) -> Float[np.ndarray, "h w 1"]:
    """Fractal noise of about unit deviation. Sizes here are (width, height)."""
    total = np.zeros(size[::-1], np.float32)
    for octave in range(octaves):
        coarse = rng.standard_normal((cells[1] << octave, cells[0] << octave), np.float32)
        total += 0.65**octave * np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    return total[..., None]


def weathered(rng: Generator, image: Image.Image, grain: float = 0.03) -> Texture:
    blotches = noise(rng, image.size, (7, 7))
    specks = noise(rng, image.size, (image.width // 3, image.height // 3), 1)
    return np.asarray(image, np.float32) / 255 * (1 + 0.025 * blotches + grain * specks)


def mottled(rng: Generator, first: str, second: str, cells: tuple[int, int] = (5, 5)) -> Texture:
    blend = np.clip(0.5 + 0.3 * noise(rng, (192, 192), cells), 0, 1)
    return (rgb(first) * (1 - blend) + rgb(second) * blend) * (1 + 0.03 * noise(rng, (192, 192), (80, 80), 1))


def planks(rng: Generator, size: int, count: int, light: str, dark: str) -> Texture:
    boards = []
    shape = (size, size // count)
    for _ in range(count):
        rings = np.linspace(0, 45, shape[1])[:, None, None] + 4 * noise(rng, shape, (5, 2), 3)
        blend = np.clip(0.45 + 0.17 * np.sin(rings) + 0.17 * noise(rng, shape, (14, shape[1] // 6), 3), 0, 1)
        board = (rgb(light) * (1 - blend) + rgb(dark) * blend) * rng.uniform(0.86, 1.08)
        board[:2] *= 0.5
        boards.append(board)
    return np.concatenate(boards)


def _petal(draw: ImageDraw.ImageDraw, root: complex, reach: complex, width: float, colour: str) -> None:
    along = np.linspace(0, 1, 10)
    side = 1j * width * np.sin(np.pi * along)
    outline = root + reach * np.concatenate([along + side, (along - side)[::-1]])
    draw.polygon([(point.real, point.imag) for point in outline], fill=colour)


def _rosette(
    rng: Generator, draw: ImageDraw.ImageDraw, at: complex, radius: float, inks: tuple[str, ...]
) -> None:
    count, phase = rng.integers(8, 14), rng.random()
    for scale, ink in zip((1, 0.62, 0.3), rng.permutation(inks), strict=False):
        for index in range(count):
            reach = radius * scale * np.exp(2j * np.pi * (index + phase) / count)
            _petal(draw, at, reach, 1.9 / count, str(ink))
        phase += 0.5


def _sprig(rng: Generator, draw: ImageDraw.ImageDraw, at: complex, radius: float, ink: str) -> None:
    step, curl = radius / 3 * np.exp(2j * np.pi * rng.random()), np.exp(1j * rng.normal(0, 0.15))
    at -= 3 * step
    for _ in range(4):
        _petal(draw, at, 3 * step, 0.04, ink)
        at += step
        for side in (-0.8j, 0.8j):
            _petal(draw, at, 1.8 * step * np.exp(side), 0.17, ink)
        step *= curl


def floral(
    rng: Generator,
    size: tuple[int, int],
    radius: float,
    ground: str,
    blooms: tuple[str, ...],
    leaves: tuple[str, ...],
) -> Image.Image:
    """Flowers and sprigs, large to small, packed so that they barely touch."""
    image = Image.new("RGB", size, ground)
    draw = ImageDraw.Draw(image)
    centres, radii = np.empty(0, complex), np.empty(0)
    for scale, density in ((1, 0.35), (0.7, 1.5), (0.45, 2.5), (0.18, 3)):
        for _ in range(int(density * size[0] * size[1] / radius**2)):
            at, reach = complex(*rng.random(2) * size), radius * scale * rng.uniform(0.85, 1.15)
            if (np.abs(centres - at) < 0.95 * (radii + reach)).any():
                continue
            centres, radii = np.append(centres, at), np.append(radii, reach)
            if scale > 0.2 and rng.random() < 0.6:
                _sprig(rng, draw, at, 1.1 * reach, pick(rng, leaves))
            else:
                _rosette(rng, draw, at, reach, blooms)
    return image


def bordered(rng: Generator, image: Image.Image, width: int, ground: str, inks: tuple[str, ...]) -> Texture:
    """A woven hem of small rosettes between two pinstripes, around a square image."""
    draw, size = ImageDraw.Draw(image), image.width
    draw.rectangle((0, 0, size, size), outline=ground, width=width)
    for inset in (width // 12, width):
        draw.rectangle((inset, inset, size - inset, size - inset), outline=inks[0], width=width // 14)
    near, far = 0.57 * width, size - 0.57 * width
    for along in np.linspace(near, far, int(1.3 * size / width)):
        for x, y in ((along, near), (along, far), (near, along), (far, along)):
            _rosette(rng, draw, complex(x, y), 0.34 * width, inks)
    return weathered(rng, image, 0.05)


def glaze(rng: Generator, ground: str, inks: tuple[str, ...], radius: float = 48) -> Texture:
    image = floral(rng, (896, 448), radius, ground, inks, inks[:2])
    draw = ImageDraw.Draw(image)
    for top, height, ink in ((0, 40, inks[0]), (40, 8, ground), (418, 8, ground), (426, 22, inks[0])):
        draw.rectangle((0, top, 896, top + height), fill=ink)
    return weathered(rng, image, 0.012)


def veined(rng: Generator, first: str, second: str, vein: str) -> Texture:
    along, across = np.mgrid[0:1:192j, -1:1:192j][..., None]
    ribs = np.clip(4 * np.cos(48 * (along - 0.22 * np.abs(across))) - 3.3, 0, 1)
    blend = np.maximum(0.7 * ribs, np.exp(-((across / 0.07) ** 2)))
    return mottled(rng, first, second) * (1 - blend) + rgb(vein) * blend


def spine(rng: Generator, colour: str, title: str) -> Texture:
    image = Image.new("RGB", (384, 64), colour)
    draw = ImageDraw.Draw(image)
    ink = NAVY if colour == GOLD else "#f3d996"
    for x in (14, 26, 354, 366):
        draw.rectangle((x, 0, x + 4, 64), fill=ink)
    draw.text((192, 32), title, ink, ImageFont.load_default(30), anchor="mm")
    return weathered(rng, image, 0.05)


def landscape(rng: Generator, sky: str, hills: tuple[str, ...]) -> Texture:
    """A mounted print of ridges under a low sun."""
    size = (512, 400)
    y, x = np.mgrid[0:1:400j, 0:1.28:512j][..., None]
    picture = rgb(sky) + np.clip(2 * y, 0, 1) * (rgb("#fbe3b0") - rgb(sky))
    picture = np.where(np.hypot(x - rng.uniform(0.3, 1), y - 0.3) < 0.1, rgb("#e8623c"), picture)
    for level, colour in zip(np.linspace(0.42, 0.8, len(hills)), hills, strict=True):
        depth = y - level - 0.045 * noise(rng, size, (5, 1), 3)[:1]
        picture = np.where(depth > 0, rgb(colour) + 0.6 * depth, picture)
    image = Image.fromarray((255 * picture.clip(0, 1)).astype(np.uint8))
    ImageDraw.Draw(image).rectangle((0, 0, *size), outline=CREAM, width=32)
    return weathered(rng, image)
