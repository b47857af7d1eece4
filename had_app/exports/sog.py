"""PlayCanvas's SOG in version 2: a zip of lossless WebP pictures, with one pixel for each splat."""

import io
import json
import math
import zipfile
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from PIL import Image
from torch import Tensor

from had_app.exports.packing import neighbourly_order, quantised, shares_of, smallest_three
from had_app.splats.splats import Splats

_BRANCHES = 128
"""The palette of harmonics has this many groups of this many entries."""
_ROUNDS = 6
_SAMPLE = 50_000
_PIECE = 2048
"""Rows whose distances fit in the cache."""


def encode_sog(splats: Splats) -> bytes:
    splats = splats.rows(torch.from_numpy(neighbourly_order(splats.means.numpy())))
    width, pictures = 4 * math.ceil(len(splats) ** 0.5 / 4), {}

    def files(across: int = width, **named: Int[np.ndarray, "pixels channels"]) -> list[str]:
        pictures.update({f"{name}.webp": _webp(pixels, across) for name, pixels in named.items()})
        return [f"{name}.webp" for name in named]

    means = splats.means.double().numpy()
    means = np.sign(means) * np.log1p(np.abs(means))
    low, high = means.min(axis=0), means.max(axis=0)
    places = quantised(shares_of(means, low, high), 16)
    largest, others = smallest_three(splats.wxyz.numpy())
    (sizes, size_ids), (colors, color_ids) = _codebook(splats.log_scales), _codebook(splats.sh_dc)
    opacities = quantised(splats.opacity_logits.sigmoid().numpy(), 8)
    meta: dict[str, Any] = {
        "version": 2,
        "count": len(splats),
        "means": {
            "mins": low.tolist(),
            "maxs": high.tolist(),
            "files": files(means_l=places & 255, means_u=places >> 8),
        },
        "quats": {"files": files(quats=np.column_stack([quantised(others / 2 + 0.5, 8), 252 + largest]))},
        "scales": {"codebook": sizes, "files": files(scales=size_ids)},
        "sh0": {"codebook": colors, "files": files(sh0=np.column_stack([color_ids, opacities]))},
    }
    if rest := splats.sh_rest.shape[1]:
        palette, labels = _palette(splats.sh_rest.flatten(1))
        levels, ids = _codebook(palette.reshape(-1, 3))
        names = files(64 * rest, shN_centroids=ids) + files(
            shN_labels=np.column_stack([labels & 255, labels >> 8])
        )
        meta["shN"] = {"count": len(palette), "bands": splats.sh_degree, "codebook": levels, "files": names}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in (pictures | {"meta.json": json.dumps(meta).encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def _webp(pixels: Int[np.ndarray, "pixels channels"], width: int) -> bytes:
    padded = np.full((math.ceil(len(pixels) / width) * width, 4), 255, np.uint8)
    padded[: len(pixels), : pixels.shape[1]] = pixels
    picture = Image.fromarray(padded.reshape(-1, width, 4))
    picture.save(buffer := io.BytesIO(), "webp", lossless=True, exact=True, quality=20, method=1)
    return buffer.getvalue()


def _codebook(values: Float[Tensor, "n 3"]) -> tuple[list[float], Int[np.ndarray, "n 3"]]:
    """256 levels, closer together where values are common, and each value's nearest."""
    flat = values.numpy().ravel()
    common = np.quantile(flat[:: len(flat) // _SAMPLE + 1], np.linspace(0.002, 0.998, 128))
    levels = np.sort([*common, *np.linspace(flat.min(), flat.max(), 128)])
    return levels.tolist(), np.searchsorted((levels[1:] + levels[:-1]) / 2, values.numpy())


def _palette(rows: Float[Tensor, "n d"]) -> tuple[Float[Tensor, "entries d"], Int[np.ndarray, " n"]]:
    """k-means in two levels, so that its cost grows only with the number of splats."""
    groups = _cluster(rows, _BRANCHES)[1]
    palette, labels, used = [], torch.empty_like(groups), 0
    for members in groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist()):
        centres, nearest = _cluster(rows[members], min(_BRANCHES, len(members)))
        palette.append(centres)
        labels[members], used = used + nearest, used + len(centres)
    return torch.cat(palette), labels.numpy()


def _cluster(rows: Float[Tensor, "n d"], count: int) -> tuple[Float[Tensor, "count d"], Int[Tensor, " n"]]:
    def nearest(some: Float[Tensor, "m d"]) -> Int[Tensor, " m"]:
        distances = torch.addmm(centres.square().sum(dim=1), some, centres.T, alpha=-2)
        return torch.from_numpy(distances.numpy().argmin(axis=1))  # Several times faster than torch's.

    sample = rows[:: len(rows) // (32 * count) + 1]
    centres = sample[torch.linspace(0, len(sample) - 1, count).long()]
    for _ in range(_ROUNDS):
        centres = centres.scatter_reduce(
            0, nearest(sample)[:, None].expand_as(sample), sample, "mean", include_self=False
        )
    return centres, torch.cat([nearest(part) for part in rows.split(_PIECE)])
