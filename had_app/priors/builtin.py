"""The built-in prior: a one-step denoiser that takes the render as its noisy sample, given one photo."""

from collections.abc import Sequence
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.evidence import RENDER_CHANNELS, WARP_CHANNELS, gather, one_reference_each
from had_app.multiview.query import Query, Reference
from had_app.multiview.unet import Network, UNet
from had_app.resources import WEIGHTS


class PriorNetwork(Network):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(RENDER_CHANNELS + WARP_CHANNELS + 4, 4)

    def forward(self, inputs: Float[Tensor, "b 11 h w"]) -> Float[Tensor, "b 3 h w"]:
        """Blend the warped photo into the render where it helps, and correct what remains."""
        color = inputs[:, :3]
        change = inputs[:, RENDER_CHANNELS : RENDER_CHANNELS + 3] - color
        outputs = self.unet(torch.cat([inputs, 4 * change, 4 * change.abs().mean(1, keepdim=True)], dim=1))
        return (color + (2 * outputs[:, 3:]).sigmoid() * change + 0.2 * outputs[:, :3] + 1) / 2


class BuiltinPrior:
    def __init__(self, device: torch.device, weights: Path = WEIGHTS / "prior.safetensors") -> None:
        self._network = PriorNetwork.load(weights, device)

    @torch.no_grad()
    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        inputs = one_reference_each(gather(query, references)[None])[0]
        return torch.cat([self._network(one) for one in inputs.split(1)]).clamp(0, 1)
