"""The networks' inputs: the render described, and photos carried into its view through the splats' depth.

Colours are centred on zero. Every other channel is a ratio, so none depends on the scene's units.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from had_app.multiview.query import CONTEXT, Query, Reference
from had_app.multiview.warping import look_up
from had_app.pyramid import filled

RENDER_CHANNELS, RENDER_PICTURES = 12, 2
WARP_CHANNELS, WARP_PICTURES = 9, 2
"""Each group of channels starts with this many pictures."""

_known: WeakKeyDictionary[Query, dict[Reference | None, Tensor]] = WeakKeyDictionary()
"""The prior and the scorer ask for the same channels."""


def gather(query: Query, references: Sequence[Reference]) -> Float[Tensor, "12+9*references h w"]:
    """The render's channels, then each reference's."""
    known = _known.setdefault(query, {})
    for key in (None, *references):
        if key not in known:
            known[key] = _describe_render(query) if key is None else warp(query, key)
    return torch.cat([known[key] for key in (None, *references)])


def gather_context(query: Query) -> Float[Tensor, "39 h w"]:
    """With the three nearest photos. If there are only two, the farther is repeated."""
    return gather(query, (query.references + query.references[-1:] * CONTEXT)[:CONTEXT])


def groups(
    evidence: Float[Tensor, "b 12+9*k h w"],
) -> tuple[Float[Tensor, "b 12 h w"], Float[Tensor, "b k 9 h w"]]:
    return evidence[:, :RENDER_CHANNELS], evidence[:, RENDER_CHANNELS:].unflatten(1, (-1, WARP_CHANNELS))


def _describe_render(query: Query) -> Float[Tensor, "12 h w"]:
    """The render, and what the photos vouch for spread over the rest. Then alpha, the doubts,
    and how sharply the depth changes."""
    trust = ((1 - query.doubts[3]) * 2).clamp_max(1) * ((1 - query.doubts[0]) * 2).clamp_max(1)
    spread = filled(query.color * trust, trust, 0.5)
    log_depth = pad(query.depth.clamp_min(1e-4).log()[None], (1, 1, 1, 1), mode="replicate")[0]
    steps = (log_depth[2:, 1:-1] - log_depth[:-2, 1:-1]).hypot(log_depth[1:-1, 2:] - log_depth[1:-1, :-2])
    layers = [query.color, spread, query.alpha[None], query.doubts, (20 * steps).tanh()[None]]
    return torch.cat(layers).mul_(2).sub_(1)


def warp(query: Query, reference: Reference) -> Float[Tensor, "9 h w"]:
    """The photo as seen from the novel pose, and the render plus what the splats still lack of that photo.
    Then: whether the photo covers the pixel, how far the point lies behind the surface that the photo sees,
    and the angle between the two lines of sight.

    Where the photo has nothing, both pictures are the render.
    """
    keep = torch.ones_like(reference.depth) if reference.photo.keep is None else reference.photo.keep
    layers = torch.cat([reference.photo.image, reference.color, reference.depth[None], keep[None]])
    found = look_up(query.camera, query.depth, reference.photo.camera, layers)
    photo, drawn, surface, kept = found.layers.split([3, 3, 1, 1])
    covered = found.covered & (kept[0] > 0.99)
    pictures = torch.where(covered, torch.stack([photo, query.color + photo - drawn]), query.color)
    behind = (8 * (found.depth / surface[0].clamp_min(1e-4)).log()).tanh()
    geometry = torch.stack([torch.ones_like(behind), behind, 2 * found.angle]) * covered
    return torch.cat([2 * pictures.flatten(0, 1) - 1, geometry])
