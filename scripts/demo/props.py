"""The objects of the still life, each standing on the origin with its front towards -y."""

import numpy as np
import textures as tx
from numpy.random import Generator
from shapes import Part, aim, ball, blade, box, lathe, place, quad, tube
from textures import CORAL, CREAM, GOLD, NAVY, TEAL, Texture

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def vase(texture: Texture) -> list[Part]:
    radii = (0.034, 0.046, 0.036, 0.05, 0.078, 0.07, 0.045, 0.046)
    heights = (0.19, 0.21, 0.18, 0.15, 0.105, 0.055, 0.01, 0)
    return [Part(lathe(np.c_[radii, heights], 60), texture, "glazed")]


def bouquet(rng: Generator) -> list[Part]:
    hues = (("#ffcf2e", "#f59d14"), ("#fffaf0", "#eee2cf"), ("#f2552f", "#cf2530"), ("#f9a8b8", "#e8608a"))
    petals = [tx.mottled(rng, *hue, (14, 1)) for hue in hues]
    hearts = [tx.mottled(rng, *hue, (20, 12)) for hue in (("#33190a", "#80501a"), ("#f5c022", "#c98512"))]
    green = tx.veined(rng, "#3f7a33", "#72a53f", "#a9c873")
    parts = []
    for index in range(34):
        lean, heading = 1.25 * np.sqrt(index / 34), index * GOLDEN_ANGLE
        out = np.array([np.cos(heading), np.sin(heading), 0]) * np.sin(lean)
        head = (out + np.array([0, 0, np.cos(lean)])) * rng.uniform(0.14, 0.19) + (0, 0, 0.215)
        path = [(0, 0, 0.13), 0.03 * out + (0, 0, 0.21), head * (0.6, 0.6, 0.87), head]
        parts.append(Part(tube(path, 0.002, 0.0015), green))
        leaf = blade(rng.uniform(0.06, 0.11), 0.028, heading + rng.normal(), 0.6, 1.5, 0.8)
        parts.append(Part(leaf + path[2], green))
        kind, facing = rng.integers(4), out + np.array([0, -0.35, 0.55]) + rng.normal(0, 0.15, 3)
        size, count = rng.uniform(0.03, 0.042), (15, 13, 7, 9)[kind]
        for scale, rise in ((1, 0.3), (0.8, 0.7)):
            for angle in np.arange(count) * 2 * np.pi / count + rise:
                petal = blade(size * scale, 4 * size / count, angle, rise + rng.normal(0, 0.08), 0.5, 1.5)
                parts.append(Part(aim(petal, facing) + head, petals[kind]))
        heart = ball(0.27 * size, 0.6, rows=7) + np.array([0, 0, 0.005])
        parts.append(Part(aim(heart, facing) + head, hearts[kind % 2]))
    return parts


def plant(rng: Generator, pot: Texture, leaves: int = 46) -> list[Part]:
    profile = [(0.056, 0.085), (0.06, 0.105), (0.067, 0.1), (0.063, 0.05), (0.045, 0)]
    parts = [Part(lathe(profile), pot, "satin")]
    parts.append(Part(lathe([(0, 0.09), (0.059, 0.088)], 2), tx.mottled(rng, "#21160e", "#54402c", (20, 9))))
    greens = [tx.veined(rng, hue, "#4f9440", "#c0d98a") for hue in ("#1d5a30", "#2f7040", "#86b33f")]
    for index in range(leaves):
        age, heading = (index + 1) / leaves, index * GOLDEN_ANGLE
        out = np.array([np.cos(heading), np.sin(heading), 0]) * (0.015 + 0.06 * age)
        end = out + np.array([0, 0, 0.25 - 0.13 * age + rng.normal(0, 0.012)])
        path = [0.3 * out + (0, 0, 0.085), 0.5 * out + (0, 0, 0.05 + 0.55 * end[2]), end]
        length, green = rng.uniform(0.06, 0.095), greens[rng.integers(3)]
        parts.append(Part(tube(path, 0.0016, 0.001), green))
        parts.append(
            Part(blade(length, 0.5 * length, heading, 1 - 0.8 * age, 1.3, 0.8) + end, green, "satin")
        )
    return parts


def teapot(rng: Generator) -> list[Part]:
    radii = (0, 0.03, 0.039, 0.066, 0.072, 0.06, 0.042)
    heights = (0.122, 0.115, 0.106, 0.082, 0.052, 0.018, 0)
    plain = tx.mottled(rng, "#16707a", "#258c8c")
    spout = [(0.055, 0, 0.035), (0.09, 0, 0.05), (0.105, 0, 0.085), (0.128, 0, 0.108)]
    handle = [(-0.055, 0, 0.088), (-0.095, 0, 0.1), (-0.115, 0, 0.07), (-0.095, 0, 0.038), (-0.06, 0, 0.028)]
    return [
        Part(lathe(np.c_[radii, heights]), tx.glaze(rng, "#1b7d84", (CREAM, GOLD, CORAL)), "glazed"),
        Part(tube(spout, 0.018, 0.007, 17), plain, "glazed"),
        Part(tube(handle, 0.007, 0.0055, 13), plain, "glazed"),
        Part(ball(0.011) + np.array([0, 0, 0.13]), tx.mottled(rng, GOLD, "#d89020"), "glazed"),
    ]


def cup(rng: Generator, colour: str) -> list[Part]:
    outside = [(0.04, 0.056), (0.038, 0.035), (0.03, 0.015), (0.018, 0.004)]
    inside = [(0.04, 0.056), (0.0375, 0.056), (0.035, 0.04)]
    saucer = [(0, 0.004), (0.035, 0.005), (0.064, 0.014), (0.06, 0.008), (0.03, 0)]
    handle = [(0.038, 0, 0.047), (0.056, 0, 0.049), (0.058, 0, 0.03), (0.031, 0, 0.019)]
    pattern, white = tx.glaze(rng, colour, (CREAM, CREAM, NAVY), 75), tx.mottled(rng, CREAM, "#fff8ea")
    return [
        Part(lathe(outside), pattern, "glazed"),
        Part(lathe(inside), white, "glazed"),
        Part(lathe(saucer), tx.mottled(rng, colour, colour), "glazed"),
        Part(tube(handle, 0.0035, 0.003, 11), white, "glazed"),
        Part(lathe([(0, 0.045), (0.0365, 0.045)], 2), tx.mottled(rng, "#70300e", "#863f14"), "satin"),
    ]


def fruit(rng: Generator, kind: str) -> list[Part]:
    shape, skin = {
        "orange": (ball(0.036, 0.97, 0.04), ("#f7921a", "#ec7410", (9, 9))),
        "apple": (ball(0.036, 0.97, 0.28), ("#a81219", "#de5a2c", (14, 2))),
        "green apple": (ball(0.035, 0.97, 0.28), ("#84ad2c", "#c6cf4a", (10, 2))),
        "lemon": (ball(0.028, 1.25, -0.2), ("#f8d92c", "#eabb18", (9, 9))),
    }[kind]
    axis = rng.normal(0, 0.3, 3) + ((1, 0, 0) if kind == "lemon" else (0, 0, 1))
    parts = [Part(aim(shape, axis), tx.mottled(rng, *skin), "satin")]
    if "apple" in kind:
        stalk = tube([(0, 0, 0.022), (0.001, 0, 0.035), (0.005, 0, 0.045)], 0.001, 0.0016)
        parts.append(Part(aim(stalk, axis), tx.mottled(rng, "#40280f", "#654420")))
    return place(parts, (0, 0, 0.028 if kind == "lemon" else 0.033))


def fruit_bowl(rng: Generator) -> list[Part]:
    outside = [(0.125, 0.072), (0.112, 0.042), (0.075, 0.016), (0.052, 0.01), (0.054, 0)]
    inside = [(0.125, 0.072), (0.12, 0.072), (0.105, 0.042), (0.07, 0.022), (0, 0.016)]
    pattern = np.concatenate([tx.glaze(rng, NAVY, (CREAM, GOLD, "#8db8dc"), 80) for _ in range(3)], 1)
    parts = [Part(lathe(outside), pattern[::2, ::2], "glazed")]
    parts.append(Part(lathe(inside), tx.mottled(rng, CREAM, "#e4d6b8"), "glazed"))
    for index, kind in enumerate(("orange", "apple", "lemon", "orange", "green apple", "apple")):
        parts += place(
            fruit(rng, kind), (0.073 * np.cos(index * 1.047), 0.073 * np.sin(index * 1.047), 0.038)
        )
    return parts + place(fruit(rng, "orange"), (0, 0, 0.075))


def grapes(rng: Generator) -> list[Part]:
    skins = [tx.mottled(rng, hue, "#714a80") for hue in ("#3a1238", "#6a1c40", "#2c1c4a")]
    centres = np.empty((0, 3))
    for along, side, up in rng.random((1500, 3)):
        girth = 0.04 * (1 - 0.8 * along)
        centre = (0.13 * along, girth * (2 * side - 1), 0.01 + girth * up * np.sin(np.pi * side))
        if (np.linalg.norm(centres - centre, axis=1) > 0.0175).all():
            centres = np.vstack([centres, centre])
    parts = [Part(ball(0.0105, rows=11) + centre, skins[rng.integers(3)], "satin") for centre in centres]
    stalk = tube([(0.02, 0, 0.03), (-0.015, 0, 0.035), (-0.035, 0.01, 0.045)], 0.002, 0.002)
    return [*parts, Part(stalk, tx.mottled(rng, "#5d5a22", "#6b4a22"))]


def book(
    rng: Generator, length: float, width: float, thickness: float, colour: str, title: str
) -> list[Part]:
    """A closed book lying flat."""
    x, y, cloth = length / 2, width / 2, tx.mottled(rng, colour, colour)
    pages = tx.mottled(rng, "#f5ebd2", "#bfae88", (1, 24))
    return [
        *box((-x, -y, 0), (x, y, 0.003), cloth),
        *box((-x, -y, thickness - 0.003), (x, y, thickness), cloth),
        *box((0.004 - x, 0.001 - y, 0.003), (x - 0.004, y - 0.004, thickness - 0.003), pages),
        Part(
            quad((-x, -y - 3e-4, thickness), (length, 0, 0), (0, 0, -thickness)), tx.spine(rng, colour, title)
        ),
    ]


def book_stack(rng: Generator) -> list[Part]:
    """Three books, 0.096 high in all."""
    parts = []
    for index, (colour, title) in enumerate(
        ((TEAL, "WILD FLOWERS"), (GOLD, "ON COLOUR"), ("#a5303a", "OPTICS"))
    ):
        volume = book(rng, 0.25 - 0.018 * index, 0.18 - 0.012 * index, 0.032, colour, title)
        parts += place(volume, (0, 0, 0.032 * index), (0, -11, 7)[index])
    return parts


def picture(texture: Texture, width: float, height: float, wood: Texture) -> list[Part]:
    """A framed picture, centred on the origin of a wall at y = 0."""
    x, z, bar = width / 2, height / 2, 0.02
    parts = [Part(quad((-x, -0.01, z), (width, 0, 0), (0, 0, -height)), texture)]
    for side in (-1, 1):
        parts += box((-x - bar, -0.028, side * z), (x + bar, 0, side * (z + bar)), wood)
        parts += box((side * x, -0.028, -z), (side * (x + bar), 0, z), wood)
    return parts
