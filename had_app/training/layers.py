"""A novel view's layers as pictures. All heatmaps share one fixed scale."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import torch
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw
from torch import Tensor

from had_app.config import Config
from had_app.scene.photos import to_bytes, to_image
from had_app.training.novel import NovelView
from had_app.training.poses import Pose

Pixels = UInt8[Tensor, "3 h w"]

HEAT_MAX = 0.25
"""The score at the top of the scale."""
CANDIDATE_COLORS = (
    (86, 180, 233),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (240, 228, 66),
    (0, 114, 178),
    (213, 94, 0),
    (200, 200, 200),
)
"""Okabe and Ito's, which colour-blind eyes can tell apart."""
MASKED_COLOR = (255, 0, 200)
_CAPTION = 22


@cache
def palette(name: str = "inferno") -> UInt8[Tensor, "3 256"]:
    from matplotlib import colormaps

    return torch.from_numpy(colormaps[name](range(256), bytes=True)[:, :3].T.copy())


def colored(shares: Float[Tensor, "*shape"], name: str) -> UInt8[Tensor, "3 *shape"]:
    return palette(name).index_select(1, to_bytes(shares).cpu().flatten().int()).view(3, *shares.shape)


def heatmap(scores: Float[Tensor, "h w"]) -> Pixels:
    return colored(scores.float() / HEAT_MAX, "inferno")


def tinted(pixels: Pixels, keep: Float[Tensor, "h w"]) -> Pixels:
    return pixels.float().lerp_(torch.tensor(MASKED_COLOR).float()[:, None, None], 0.65 * (1 - keep)).byte()


def layers_of(view: NovelView, pose: Pose, config: Config) -> dict[str, Callable[[], Pixels]]:
    """By name. Each is drawn only when it is called."""
    layers: dict[str, Callable[[], Pixels]] = {
        "Render": lambda: view.render,
        "Fused": lambda: view.fused(config.mask).pixels,
        "Masked": lambda: tinted(view.fused(config.mask).pixels, pose.keep(view, config)),
        "Mask": lambda: to_bytes(pose.keep(view, config)).expand(3, -1, -1),
    }
    if (scores := view.scores) is not None:
        colors = torch.tensor(CANDIDATE_COLORS, dtype=torch.uint8).T
        layers["Winner"] = lambda: colors[:, scores.float().min(dim=0).indices]
    for index in range(len(view.candidates)):
        layers[f"Candidate {index + 1}"] = partial(view.candidates.select, 0, index)
        if scores is not None:
            layers[f"Score {index + 1}"] = partial(heatmap, scores[index])
    return layers


def sheet(view: NovelView, pose: Pose, config: Config, photos: Mapping[str, Pixels]) -> Image.Image:
    """Every layer at its full size, with each candidate beside its reference photo and heatmap."""
    layers, (height, width) = layers_of(view, pose, config), view.alpha.shape
    masked = f"{1 - pose.keep(view, config).mean():.1%} masked at threshold {pose.threshold_in(config):.2f}"
    rows = [["Render", "Fused", "Winner"], ["Masked", "Mask"]]
    rows += [[f"Reference {k}", f"Candidate {k}", f"Score {k}"] for k in range(1, len(view.references) + 1)]
    notes = {"Render": f"step {view.step:,}", "Mask": masked, "Score 1": f"0 (black) to {HEAT_MAX} (yellow)"}
    for k, name in enumerate(view.references, start=1):
        layers[f"Reference {k}"], notes[f"Reference {k}"] = partial(photos.__getitem__, name), name
    page = Image.new("RGB", (3 * width, len(rows) * (height + _CAPTION)), (24, 24, 24))
    for row, names in enumerate(rows):
        for column, name in enumerate(name for name in names if name in layers):
            left, top, picture = column * width, row * (height + _CAPTION), to_image(layers[name]())
            picture.thumbnail((width, height))
            page.paste(picture, (left, top + _CAPTION))
            ImageDraw.Draw(page).text((left + 4, top + 3), f"{name}  {notes.get(name, '')}", font_size=14)
    return page
