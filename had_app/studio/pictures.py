"""Pieces of HTML. All text is escaped here, since captions hold users' file names."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from had_app.scene.photos import to_image
from had_app.training.layers import HEAT_MAX, Pixels, palette

_MAX_SIDE = 480
_BINS = 50


def figure(pixels: Pixels, caption: str, note: str = "", *, lossless: bool = False, extra: str = "") -> str:
    """`lossless` is for grey pictures. `extra` is HTML that lies over the picture."""
    image, file = to_image(pixels), io.BytesIO()
    if lossless:
        image.convert("L").save(file, kind := "png", compress_level=1)
    else:
        image.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.BILINEAR)
        image.save(file, kind := "jpeg", quality=88)
    source = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    style = f"display:block;width:100%;aspect-ratio:{image.width}/{image.height};border-radius:3px"
    picture = f'<img alt="{escape(caption)}" src="{source}" style="{style}">'
    return _captioned(f'<div style="position:relative">{picture}{extra}</div>', caption, note)


def ring(across: float, down: float) -> str:
    """A mark for `figure`, at shares of the picture's sides."""
    return (
        f'<div style="position:absolute;left:{100 * across:.1f}%;top:{100 * down:.1f}%;width:12px;'
        'height:12px;margin:-6px;border:2px solid #fff;outline:2px solid #000;border-radius:50%"></div>'
    )


def swatch(color: Sequence[int]) -> str:
    fill = "rgb({} {} {})".format(*color)
    return f'<span style="display:inline-block;width:11px;height:11px;background:{fill}"></span>'


def histogram(scores: Float[Tensor, "h w"], masked_from: float) -> str:
    """The fused view's scores, on the heatmaps' scale. Heights are square roots, so that the tail shows."""
    counts = torch.histc(scores[::2, ::2].float().clamp_max(HEAT_MAX), _BINS, 0, HEAT_MAX).sqrt()
    heights = (100 * counts / counts.max()).tolist()
    colors = ["#f0c" if (index + 0.5) / _BINS * HEAT_MAX >= masked_from else "#9aa" for index in range(_BINS)]
    bars = "".join(
        f'<div style="flex:1;height:{height:.0f}%;background:{color}"></div>'
        for height, color in zip(heights, colors, strict=True)
    )
    style = "position:relative;display:flex;align-items:end;height:78px"
    body = f'<div style="{style}">{bars}{_mark(masked_from)}</div>'
    return _captioned(body, "Histogram", "of fused scores")


def legend(masked_from: float) -> str:
    """The heatmaps' scale, with a mark at the score from which pixels are masked."""
    return scale(
        "inferno", "0", f"predicted error, masked from {masked_from:.2f}", f"{HEAT_MAX}+", _mark(masked_from)
    )


def scale(colors: str, low: str, middle: str, high: str, extra: str = "") -> str:
    stops = ", ".join(f"rgb({r} {g} {b})" for r, g, b in palette(colors).T[::15].tolist())
    labels = "".join(f"<span>{escape(text)}</span>" for text in (low, middle, high))
    return (
        '<div style="padding:2px 12px 8px;font-size:11px">'
        f'<div style="position:relative;height:10px;background:linear-gradient(to right, {stops})">'
        f'{extra}</div><div style="display:flex;justify-content:space-between;margin-top:3px">{labels}</div>'
        "</div>"
    )


def grid(cells: Iterable[str], columns: int) -> str:
    style = (
        f"display:grid;grid-template-columns:repeat({columns},minmax(0,1fr));gap:4px 6px;padding:0 12px 6px"
    )
    return f'<div style="{style}">{"".join(cells)}</div>'


def table(rows: Iterable[Sequence[str]]) -> str:
    lines = (
        "".join(f'<td style="padding:1px 12px 1px 0">{escape(cell)}</td>' for cell in row) for row in rows
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table style="margin:0 12px 8px;font-size:12px;overflow-wrap:anywhere">{body}</table>'


def paragraph(text: str, before: str = "") -> str:
    """`before` is HTML."""
    style = "margin:0;padding:2px 12px 6px;font-size:12px;overflow-wrap:anywhere"
    return f'<p style="{style}">{before}{escape(text)}</p>'


def _mark(masked_from: float) -> str:
    place = 100 * min(masked_from / HEAT_MAX, 1)
    return (
        f'<div style="position:absolute;left:{place:.1f}%;top:-3px;bottom:-3px;border-left:2px solid"></div>'
    )


def _captioned(body: str, caption: str, note: str) -> str:
    return (
        f'<figure style="margin:0" title="{escape(f"{caption} {note}")}">'
        '<figcaption style="font-size:11px;white-space:nowrap;overflow:hidden;text-overflow:ellipsis">'
        f'<b>{escape(caption)}</b> <span style="opacity:.75">{escape(note)}</span></figcaption>'
        f"{body}</figure>"
    )
