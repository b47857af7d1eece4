"""Tensors as HTML pictures. All text is escaped here, since captions hold users' file names."""

import base64
import io
from collections.abc import Iterable
from html import escape

from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from had_app.scene.photos import to_bytes, to_image
from had_app.training import heat
from had_app.training.heat import HEAT_MAX

_MAX_SIDE = 640


def photo(pixels: UInt8[Tensor, "3 h w"], caption: str, note: str = "") -> str:
    return _figure(to_image(pixels), "jpeg", caption, note)


def heatmap(scores: Float[Tensor, "h w"], caption: str, note: str = "") -> str:
    return _figure(heat.heatmap(scores), "jpeg", caption, note)


def mask(keep: Float[Tensor, "h w"], caption: str, note: str = "") -> str:
    return _figure(Image.fromarray(to_bytes(keep).numpy()), "png", caption, note)


def legend(masked_from: float) -> str:
    """The heatmaps' scale, with a mark at the score from which pixels are masked."""
    stops = ", ".join(f"rgb({r} {g} {b})" for r, g, b in heat.palette()[::15])
    place = 100 * min(masked_from / HEAT_MAX, 1)
    return (
        '<div style="padding:2px 12px 8px;font-size:11px">'
        f'<div style="position:relative;height:10px;background:linear-gradient(to right, {stops})">'
        f'<div style="position:absolute;left:{place:.1f}%;top:-3px;height:16px;border-left:2px solid">'
        '</div></div><div style="display:flex;justify-content:space-between;margin-top:3px"><span>0</span>'
        f"<span>predicted error, masked from {masked_from:.2f}</span><span>{HEAT_MAX}+</span></div></div>"
    )


def row(figures: Iterable[str]) -> str:
    style = "display:grid;grid-template-columns:repeat(3,minmax(0,1fr));gap:6px;padding:0 12px 8px"
    return f'<div style="{style}">{"".join(figures)}</div>'


def paragraph(text: str) -> str:
    return (
        f'<p style="margin:0;padding:2px 12px 8px;font-size:12px;overflow-wrap:anywhere">{escape(text)}</p>'
    )


def _figure(image: Image.Image, kind: str, caption: str, note: str) -> str:
    image.thumbnail(
        (_MAX_SIDE, _MAX_SIDE), Image.Resampling.NEAREST if kind == "png" else Image.Resampling.BICUBIC
    )
    file = io.BytesIO()
    image.save(file, kind, quality=90)
    source = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return (
        f'<figure style="margin:0" title="{escape(f"{caption} {note}")}">'
        '<figcaption style="font-size:11px;white-space:nowrap;overflow:hidden;text-overflow:ellipsis">'
        f'<b>{escape(caption)}</b> <span style="opacity:.7">{escape(note)}</span></figcaption>'
        f'<img alt="{escape(caption)}" src="{source}" '
        f'style="display:block;width:100%;aspect-ratio:{image.width}/{image.height};border-radius:3px"></figure>'
    )
