"""What the built-in prior and scorer are trained to do."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import mse_loss

from had_app.learning.batches import Batch
from had_app.learning.planting import plant
from had_app.multiview.evidence import groups
from had_app.multiview.query import CONTEXT
from had_app.priors.builtin import PriorNetwork
from had_app.scorers.builtin import ScorerNetwork
from had_app.training.loss import photometric_loss

_NEAREST_ODDS = (0.45, 0.35, 0.2)
_PLANTED_SHARE = 0.15
_SHARPNESS = 8


def prior_loss(network: PriorNetwork, batch: Batch, random: np.random.Generator) -> Float[Tensor, ""]:
    """The splats' own loss against the real photo, plus its RMS error so that large faults count."""
    render, warps = groups(batch.evidence)
    choices = random.choice(CONTEXT, len(warps), p=_NEAREST_ODDS)
    losses = [
        photometric_loss(image, truth, ssim_share=0.4) + mse_loss(image, truth).add(1e-8).sqrt()
        for image, truth in zip(
            network(render, warps[np.arange(len(warps)), choices]), batch.truth, strict=True
        )
    ]
    # The root keeps hopeless crops from drowning out those where a repair can succeed.
    return torch.stack(losses).sqrt().mean()


def scorer_loss(
    prior: PriorNetwork, network: ScorerNetwork, batch: Batch, random: np.random.Generator
) -> Float[Tensor, ""]:
    """How far the scores miss each candidate's absolute error, plus the error of the view that they fuse."""
    render, warps = groups(batch.evidence)
    with torch.no_grad():
        candidates = torch.stack([prior(render, warp) for warp in warps.unbind(1)], dim=1).clamp(0, 1)
        for candidate in candidates.flatten(0, 1):
            if random.random() < _PLANTED_SHARE:
                other = candidates[random.integers(len(candidates)), 0].flip(1)
                candidate.copy_(plant(candidate, other, random))
    scores = network(batch.evidence, candidates)
    misses = scores - (candidates - batch.truth[:, None]).abs().mean(dim=2)
    # A soft minimum stands in for fusion's hard one, which has no gradient.
    shares = (-_SHARPNESS * (scores + 1e-3).log()).softmax(dim=1)
    fused = (shares[:, :, None] * candidates).sum(dim=1)
    losses = misses.abs().flatten(1).mean(dim=1) + 0.3 * _rms(misses) + 2 * _rms(fused - batch.truth)
    return losses.sqrt().mean()


def _rms(values: Float[Tensor, "b ..."]) -> Float[Tensor, " b"]:
    return values.square().flatten(1).mean(dim=1).add(1e-8).sqrt()
