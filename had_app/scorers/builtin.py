"""The built-in scorer: a U-Net that sets a candidate against the render and three warped photos."""

from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.evidence import RENDER_CHANNELS, WARP_CHANNELS, color_starts, gather_context
from had_app.multiview.query import CONTEXT, Query
from had_app.multiview.unet import Network, UNet
from had_app.resources import WEIGHTS


class ScorerNetwork(Network):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(RENDER_CHANNELS + CONTEXT * WARP_CHANNELS + 3 + (1 + CONTEXT) + 1, 2)

    def forward(
        self, evidence: Float[Tensor, "b 23 h w"], candidates: Float[Tensor, "b 3 h w"]
    ) -> Float[Tensor, "b h w"]:
        centred = 2 * candidates - 1
        gaps = torch.stack(
            [centred - evidence[:, start : start + 3] for start in color_starts(CONTEXT)], dim=1
        )
        from_consensus = gaps.mean(1).abs().mean(1, keepdim=True)
        outputs = self.unet(torch.cat([evidence, centred, 4 * gaps.abs().mean(2), 4 * from_consensus], dim=1))
        # A learnt share of the distance from the views' consensus, which carries the pixel-level detail,
        # plus the error that no disagreement shows.
        scores = outputs[:, 0].sigmoid() * from_consensus[:, 0] / 2 + (outputs[:, 1] - 3).sigmoid()
        return scores.clamp_max(1)


class BuiltinScorer:
    def __init__(self, device: torch.device, weights: Path = WEIGHTS / "scorer.safetensors") -> None:
        self._network = ScorerNetwork.load(weights, device)

    @torch.no_grad()
    def score(self, query: Query, candidates: Float[Tensor, "k 3 h w"]) -> Float[Tensor, "k h w"]:
        evidence = gather_context(query)[None]
        return torch.cat([self._network(evidence, candidate) for candidate in candidates.split(1)])
