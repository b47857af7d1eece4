"""The built-in prior: a one-step denoiser that takes the render as its noisy sample, given one photo."""

from collections.abc import Sequence
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.bands import bands, soften
from had_app.multiview.evidence import RENDER_CHANNELS, WARP_CHANNELS, gather, one_reference_each
from had_app.multiview.query import Query, Reference
from had_app.multiview.unet import Network, UNet
from had_app.resources import WEIGHTS

_FIRST_SHARES = (0.3, 0.3, 0.1, -0.1, 0.0)


class PriorNetwork(Network):
    """For each pixel and band of detail, it predicts how much to take from the warped photo and how much of
    the render's own to drop, and then corrects what remains. That is far quicker to learn than colours."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(RENDER_CHANNELS + WARP_CHANNELS + 3 + 5 + 2, len(_FIRST_SHARES) + 3)

    def forward(self, inputs: Float[Tensor, "b 11 h w"]) -> Float[Tensor, "b 3 h w"]:
        color, warped = inputs[:, :3], inputs[:, RENDER_CHANNELS : RENDER_CHANNELS + 3]
        own, other = bands(color), bands(warped)
        parts = torch.cat([other - own, own[:, :2]], dim=1)
        own, other = own[:, :2].mean(2), other[:, :2].mean(2)
        alignment = soften(2 * own * other) / (soften(own * own + other * other) + 1e-4)
        energy = (parts.abs().mean(2) + 0.01).log() / 2 + 1.5
        outputs = self.unet(torch.cat([inputs, 4 * (warped - color), energy, alignment], dim=1))
        shares = outputs[:, 3:, None] + outputs.new_tensor(_FIRST_SHARES)[:, None, None, None]
        return (color + (shares * parts).sum(1) + 0.1 * outputs[:, :3] + 1) / 2


class BuiltinPrior:
    def __init__(self, device: torch.device, weights: Path = WEIGHTS / "prior.safetensors") -> None:
        self._network = PriorNetwork.load(weights, device)

    @torch.no_grad()
    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        inputs = one_reference_each(gather(query, references)[None])[0]
        return torch.cat([self._network(one) for one in inputs.split(1)]).clamp(0, 1)
