"""What the built-in prior and scorer are trained to do."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import mse_loss

from had_app.learning.batches import Batch
from had_app.multiview.evidence import one_reference_each
from had_app.multiview.query import CONTEXT
from had_app.priors.builtin import PriorNetwork
from had_app.scorers.builtin import ScorerNetwork
from had_app.training.loss import photometric_loss

_NEAREST_ODDS = (0.5, 0.3, 0.2)
_PLANTED_SHARE = 0.2


def prior_loss(network: PriorNetwork, batch: Batch, random: np.random.Generator) -> Float[Tensor, ""]:
    """The splats' own loss against the real photo, plus its RMS error so that large faults count."""
    choices = random.choice(CONTEXT, len(batch.truth), p=_NEAREST_ODDS)
    repaired = network(one_reference_each(batch.evidence)[np.arange(len(choices)), choices])
    losses = [
        photometric_loss(image, truth, ssim_share=0.2) + mse_loss(image, truth).add(1e-8).sqrt()
        for image, truth in zip(repaired, batch.truth, strict=True)
    ]
    # The root keeps hopeless crops from drowning out those where a repair can succeed.
    return torch.stack(losses).sqrt().mean()


def scorer_loss(
    prior: PriorNetwork, network: ScorerNetwork, batch: Batch, random: np.random.Generator
) -> Float[Tensor, ""]:
    """L2 on each candidate's absolute error, and again on how the candidates differ, which decides fusion."""
    with torch.no_grad():
        candidates = prior(one_reference_each(batch.evidence).flatten(0, 1)).clamp(0, 1)
        for candidate in candidates:
            if random.random() < _PLANTED_SHARE:
                _plant(candidate, candidates[random.integers(len(candidates))].clone(), random)
    errors = (candidates - batch.truth.repeat_interleave(CONTEXT, dim=0)).abs().mean(dim=1)
    scores = network(batch.evidence.repeat_interleave(CONTEXT, dim=0), candidates)
    misses = (scores - errors).unflatten(0, (-1, CONTEXT))
    return (misses.square().mean() + 10 * (misses - misses.mean(dim=1, keepdim=True)).square().mean()).sqrt()


def _plant(
    candidate: Float[Tensor, "3 h w"], other: Float[Tensor, "3 h w"], random: np.random.Generator
) -> None:
    """Put a hallucination into a rectangle, so that the scorer learns faults that our prior never makes."""
    _, height, width = candidate.shape
    fake = (
        other,
        candidate.roll(random.integers(3, 16, 2).tolist(), (1, 2)),
        candidate.new_tensor(random.random((3, 1, 1))).expand_as(candidate),
    )[random.integers(3)]
    top, left = random.integers(height * 3 // 4), random.integers(width * 3 // 4)
    rows, columns = random.integers(4, height // 2), random.integers(4, width // 2)
    window = (slice(None), slice(top, top + rows), slice(left, left + columns))
    candidate[window] = fake[window]
