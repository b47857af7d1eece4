"""The built-in scorer: a three-level U-Net that sets a candidate against the render and three photos."""

from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from had_app import pyramid
from had_app.multiview.evidence import gather_context, groups
from had_app.multiview.query import CONTEXT, Query
from had_app.multiview.unet import Network, UNet, head
from had_app.resources import WEIGHTS

_WIDTHS = (24, 32, 48)
_DESCRIBED, _SHARED = 10 + 5 * CONTEXT, 13
_PICTURES = 2 + CONTEXT


class ScorerNetwork(Network):
    """The U-Net is shown how pictures differ, and few colours, so that it can judge any prior's work."""

    def __init__(self) -> None:
        super().__init__()
        self.digest = nn.Conv2d(_DESCRIBED, _SHARED, 1)
        self.unet = UNet(_SHARED + 2 * _PICTURES + 1, _WIDTHS)
        self.head = head(_WIDTHS[0], 8)
        self.shares = head(_WIDTHS[0], 2 * _PICTURES + 3)

    def forward(
        self, evidence: Float[Tensor, "b 39 h w"], candidates: Float[Tensor, "b k 3 h w"]
    ) -> Float[Tensor, "b k h w"]:
        render, warps = groups(evidence)
        color, photos = render[:, None, :3], warps[:, :, :3]
        seen = warps[:, :, 6:7] * (1 - warps[:, :, 7:8].clamp_min(0)) + 0.02
        consensus = (seen * photos).sum(dim=1, keepdim=True) / seen.sum(dim=1, keepdim=True)
        discord = (seen * _distance(photos, consensus)[:, :, None]).sum(dim=1) / seen.sum(dim=1)
        texture = _detail(render[:, :3].mean(dim=1, keepdim=True)).abs()
        others = torch.cat([render[:, None, 3:6], photos, warps[:, :, 3:6]], dim=1)
        sizes = torch.cat([_distance(others, color), discord, texture], dim=1)
        described = [color.mean(dim=2), render[:, 6:], warps[:, :, 6:].flatten(1, 2), _logarithmic(sizes)]
        shared = self.digest(torch.cat(described, dim=1))
        pictures = torch.cat([color, consensus, photos], dim=1)

        scores = []
        for candidate in (2 * candidates - 1).unbind(1):
            gaps = candidate[:, None] - pictures
            fine = _detail(candidate.mean(dim=1, keepdim=True)).abs()
            own = torch.cat([gaps.abs().mean(dim=2), _detail(gaps.mean(dim=2)).abs(), fine], dim=1)
            features = self.unet(torch.cat([shared, _logarithmic(own)], dim=1))[0]
            # Shares of the distances carry the pixel-level detail. The rest is error that none of them shows.
            shares = pyramid.doubled((self.shares(features).contiguous() - 3).sigmoid(), candidate)
            rest = pixel_shuffle(self.head(features).contiguous(), 2)[..., : own.shape[2], : own.shape[3]]
            shown = (shares * torch.cat([own, discord, texture], dim=1)).sum(dim=1)
            scores.append(shown * rest[:, 0].sigmoid() + (rest[:, 1] - 4).sigmoid())
        return torch.stack(scores, dim=1).clamp_max(1)


def _distance(a: Float[Tensor, "b n 3 h w"], b: Float[Tensor, "b 1 3 h w"]) -> Float[Tensor, "b n h w"]:
    return (a - b).abs().mean(dim=2)


def _detail(images: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
    return pyramid.split(images, 2)[0]


def _logarithmic(sizes: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
    return (sizes + 0.02).log() / 2 + 1.2


class BuiltinScorer:
    def __init__(self, device: torch.device, weights: Path = WEIGHTS / "scorer.safetensors") -> None:
        self._network = ScorerNetwork.on_first_use(weights, device)

    @torch.no_grad()
    def score(self, query: Query, candidates: Float[Tensor, "k 3 h w"]) -> Float[Tensor, "k h w"]:
        return self._network()(gather_context(query)[None], candidates[None])[0]
