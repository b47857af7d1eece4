"""The layout: a laid table in a furnished room."""

from dataclasses import replace

import numpy as np
import props
import textures as tx
from numpy.random import Generator
from shapes import Part, aim, box, lathe, place, quad, tube
from textures import CORAL, CREAM, GOLD, NAVY, TEAL, Texture

TABLE_HEIGHT, TABLE_RADIUS = 0.6, 0.56
SIDE, BACK, FRONT, CEILING = 1.6, 1.25, -1.7, 2.5
SUBJECT = np.array([0, 0, TABLE_HEIGHT + 0.15])
TITLES = ("ATLAS", "POEMS", "BIRDS", "GARDENS", "THE SEA", "LETTERS", "FABLES", "STARS", "BREAD", "RIVERS")


def table(rng: Generator) -> list[Part]:
    radius, wood = TABLE_RADIUS, tx.planks(rng, 1400, 7, "#c48c52", "#74421f")
    # Pulling only the corners of a square grid in to the circle keeps the planks straight.
    y, x = np.mgrid[-1:1:71j, -1:1:71j]
    shrink = np.minimum(1, 1 / np.maximum(np.hypot(x, y), 1e-9))
    top = radius * np.stack([x * shrink, y * shrink, 0 * x], -1)
    rim = lathe([(radius - 0.002, 0), (radius + 0.004, -0.012), (radius - 0.004, -0.035)], 8, 129)
    parts = [Part(top, wood, "satin"), Part(rim, wood[5:190], "satin")]
    for turn in range(0, 360, 90):
        leg = tube([(0.36, 0, -0.01), (0.39, 0, -0.3), (0.44, 0, -TABLE_HEIGHT)], 0.03, 0.018, 13)
        parts += place([Part(leg, wood)], (0, 0, 0), turn + 45)
    return [*place(parts, (0, 0, -0.004)), cloth(rng)]


def cloth(rng: Generator) -> Part:
    """A square cloth laid cornerwise, its corners hanging over the table's edge."""
    print_ = tx.floral(rng, (1800, 1800), 52, CREAM, (CORAL, GOLD, "#b03040"), ("#5f8a55", TEAL, "#8fa562"))
    y, x = np.mgrid[0.43:-0.43:161j, -0.43:0.43:161j]
    flat = (x + 1j * y) * np.exp(0.62j)
    over = np.maximum(np.abs(flat) - TABLE_RADIUS, 0)
    bend = np.minimum(over / 0.014, np.pi / 2)
    flat = np.exp(1j * np.angle(flat)) * (np.abs(flat) - over + 0.014 * np.sin(bend))
    wrinkles = 0.0011 * tx.noise(rng, (161, 161), (7, 14), 2)[..., 0].clip(-2.5, 2.5)
    z = wrinkles - 0.014 * (1 - np.cos(bend)) - (over - 0.014 * bend)
    return Part(
        np.stack([flat.real, flat.imag, z], -1), tx.bordered(rng, print_, 130, "#b5382f", (CREAM, GOLD))
    )


def still_life(rng: Generator) -> list[Part]:
    delft = tx.glaze(rng, "#f4f1e8", ("#1b3f9a", "#3a66b8", "#9dbbe4"))
    return [
        *table(rng),
        *place(props.vase(delft) + props.bouquet(rng), (0, 0.1, 0)),
        *place(props.fruit_bowl(rng), (0.19, -0.09, 0)),
        *place(props.book_stack(rng), (-0.29, 0.06, 0), -20),
        *place(props.cup(rng, GOLD), (-0.29, 0.06, 0.096), 200),
        *place(props.teapot(rng), (-0.14, -0.15, 0), -10),
        *place(props.cup(rng, CORAL), (0.02, -0.27, 0), -25),
        *place(props.plant(rng, tx.glaze(rng, "#c4643a", (CREAM, CREAM, "#5a2a1a"))), (0.32, 0.22, 0)),
        *place(props.grapes(rng), (0.27, -0.24, 0), 205),
        *place(props.fruit(rng, "lemon"), (-0.2, -0.3, 0), 25),
        *place(props.fruit(rng, "apple"), (-0.33, -0.16, 0)),
        *place(props.fruit(rng, "orange"), (0.39, -0.02, 0)),
    ]


def wall(rng: Generator, width: float) -> list[Part]:
    """Wallpaper over painted boards, in the plane y = 0."""
    size, x = (int(width * 560), 1120), width / 2
    paper = tx.floral(rng, size, 31, "#33636e", ("#9aa583", "#6f9c9a", "#528589"), ("#528589", "#6a9890"))
    boards = tx.planks(rng, 896, 28, "#fff6e2", "#e2d6ba").transpose(1, 0, 2)
    return [
        Part(quad((-x, 0, CEILING), (width, 0, 0), (0, 0, 0.5 - CEILING)), tx.weathered(rng, paper)),
        *box((-x, -0.012, 0), (x, 0, 0.5), boards),
        *box((-x, -0.035, 0.5), (x, 0, 0.53), boards[:, 3:30]),
        *box((-x, -0.028, 0), (x, 0, 0.09), boards[:, 3:30]),
    ]


def bookcase(rng: Generator, wood: Texture) -> list[Part]:
    """Two shelves of books, 0.62 high, against a wall at y = 0."""
    parts = box((-0.45, -0.27, 0), (-0.43, 0, 0.6), wood) + box((0.43, -0.27, 0), (0.45, 0, 0.6), wood)
    parts += box((-0.47, -0.29, 0.6), (0.47, 0, 0.62), wood)
    for level in (0.05, 0.33):
        parts += box((-0.43, -0.27, level - 0.02), (0.43, 0, level), wood)
        x = -0.425
        while x < 0.37:
            height, thickness = rng.uniform(0.18, 0.245), rng.uniform(0.028, 0.05)
            volume = props.book(rng, height, 0.17, thickness, tx.pick(rng, tx.BRIGHTS), tx.pick(rng, TITLES))
            upright = [replace(part, grid=aim(part.grid, (1, 0, 0))) for part in volume]
            parts += place(upright, (x, rng.uniform(-0.175, -0.15), level + height / 2))
            x += thickness + 0.002
    return parts


def room(rng: Generator) -> list[Part]:
    oak, depth = tx.planks(rng, 384, 1, "#c9975a", "#8a5a2c"), BACK - FRONT
    dusk = tx.landscape(rng, "#e9967a", ("#b0709a", "#6f5591", "#39457a", "#1d2c52"))
    fields = tx.landscape(rng, "#7fb5cf", ("#7fa8a0", "#dcae45", "#7d9c45", "#36673f"))
    dunes = tx.landscape(rng, "#6fb0b0", ("#e6a466", "#cf6f42", "#9c3f32"))
    herbarium = tx.bordered(
        rng, tx.floral(rng, (384, 384), 60, CREAM, tx.BRIGHTS, (TEAL,)), 28, GOLD, (CREAM,)
    )
    back = wall(rng, 2 * SIDE) + place(props.picture(dusk, 0.46, 0.36, oak), (-0.62, 0, 0.87))
    back += place(props.picture(herbarium, 0.26, 0.26, oak), (0.55, 0, 0.9))
    back += place(bookcase(rng, oak), (0.95, -0.036, 0))
    back += place(props.vase(tx.glaze(rng, GOLD, (NAVY, CORAL, CREAM))), (0.9, -0.18, 0.62), 0, 1.2)
    back += place(props.book_stack(rng), (1.22, -0.18, 0.62), 5)
    back += place(props.plant(rng, tx.glaze(rng, CREAM, (CORAL, NAVY, GOLD)), 70), (-1.2, -0.45, 0), 0, 2.9)
    left = wall(rng, depth) + place(props.picture(fields, 0.46, 0.36, oak), (0.5, 0, 0.93))
    left += place(bookcase(rng, oak), (0.1, -0.036, 0))
    left += place(props.vase(tx.glaze(rng, CORAL, (CREAM, GOLD, NAVY))), (0, -0.18, 0.62))
    right = wall(rng, depth) + place(props.picture(dunes, 0.46, 0.36, oak), (-0.3, 0, 0.87))
    rug = tx.floral(rng, (1200, 1200), 44, "#27386a", (CORAL, GOLD, CREAM), ("#6f93b0", "#b8a070"))
    floor, middle = quad((-SIDE, BACK, 0), (2 * SIDE, 0, 0), (0, -depth, 0)), (BACK + FRONT) / 2
    plaster = tx.mottled(rng, CREAM, "#e6dcc8")
    return [
        *place(back, (0, BACK, 0)),
        *place(left, (-SIDE, middle, 0), 90),
        *place(right, (SIDE, middle, 0), -90),
        Part(quad((-SIDE, FRONT, CEILING), (2 * SIDE, 0, 0), (0, 0, -CEILING)), plaster),
        Part(floor + np.array([0, 0, CEILING]), plaster),
        Part(floor, tx.planks(rng, 1536, 24, "#b98a58", "#74492a")),
        Part(
            quad((-0.9, 0.9, 0.006), (1.8, 0, 0), (0, -1.8, 0)),
            tx.bordered(rng, rug, 110, "#9c3430", (CREAM, GOLD)),
        ),
    ]


def build(rng: Generator) -> list[Part]:
    return place(still_life(rng), (0, 0, TABLE_HEIGHT)) + room(rng)
