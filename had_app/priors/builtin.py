"""The built-in prior: a one-step denoiser that takes the render as its noisy sample, given one photo."""

from collections.abc import Sequence
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn

from had_app import pyramid
from had_app.multiview.evidence import RENDER_CHANNELS, WARP_CHANNELS, gather, groups
from had_app.multiview.query import Query, Reference
from had_app.multiview.unet import Network, UNet, head
from had_app.resources import WEIGHTS

_WIDTHS = (24, 32, 48, 64)
_LEVELS = len(_WIDTHS) + 1
_HINTS = 4


class PriorNetwork(Network):
    """It predicts the render's noise one scale at a time, as a colour plus shares of four hints: the render
    itself, and how it differs from each of the three other pictures. That is far quicker to learn."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(RENDER_CHANNELS + WARP_CHANNELS + 2 * _HINTS + 1, _WIDTHS)
        self.finest = head(_WIDTHS[0], _HINTS)
        self.heads = nn.ModuleList(head(width, _HINTS + 3) for width in _WIDTHS)

    def forward(
        self, render: Float[Tensor, "b 12 h w"], warp: Float[Tensor, "b 9 h w"]
    ) -> Float[Tensor, "b 3 h w"]:
        sample = render[:, :3]
        gaps = torch.cat([render[:, 3:6], warp[:, :6]], dim=1) - sample.repeat(1, _HINTS - 1, 1, 1)
        hints = torch.cat([sample, gaps], dim=1)
        bands = [band.unflatten(1, (_HINTS, 3)) for band in pyramid.split(hints, _LEVELS)]
        detail = bands[0].mean(dim=2)
        own, photo = detail[:, :1], detail[:, :1] + detail[:, 2:3]
        alignment = 2 * own * photo / (own * own + photo * photo + 1e-3)
        sizes = torch.cat([detail.abs(), hints.unflatten(1, (_HINTS, 3)).abs().mean(dim=2)], dim=1)
        described = [sample, 4 * gaps, render[:, 6:], warp[:, 6:]]
        features = self.unet(torch.cat([*described, (sizes + 0.01).log() / 2 + 1.5, alignment], dim=1))

        noise = [
            (pyramid.doubled(self.finest(features[0]).contiguous(), sample)[:, :, None] * bands[0]).sum(dim=1)
        ]
        for band, layer, level in zip(bands[1:], self.heads, features, strict=True):
            shares, color = layer(level).contiguous().split([_HINTS, 3], dim=1)
            noise.append((shares[:, :, None] * band).sum(dim=1) + 0.1 * color)
        return (sample - pyramid.merge(noise) + 1) / 2


class BuiltinPrior:
    def __init__(self, device: torch.device, weights: Path = WEIGHTS / "prior.safetensors") -> None:
        self._network = PriorNetwork.on_first_use(weights, device)

    @torch.no_grad()
    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        render, warps = groups(gather(query, references)[None])
        return torch.cat([self._network()(render, warp) for warp in warps.unbind(1)]).clamp(0, 1)
