"""A generated view, and the fusion and mask that follow from it.

Scores are stored and masks derived, so a new threshold applies at once.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from had_app.scene.camera import Camera


@dataclass(frozen=True, eq=False)
class NovelView:
    """Read-only, and on the CPU."""

    camera: Camera
    step: int
    """When it was generated."""
    references: tuple[str, ...]
    """The name of each candidate's reference photo."""
    render: UInt8[Tensor, "3 h w"]
    candidates: UInt8[Tensor, "k 3 h w"]
    scores: Float[Tensor, "k h w"] | None
    """Predicted absolute errors; higher is worse. Without a scorer there is one candidate, unmasked."""

    @cached_property
    def fused(self) -> UInt8[Tensor, "3 h w"]:
        """Each pixel from the candidate with the lowest score."""
        if self.scores is None:
            return self.candidates[0]
        winners: Int[Tensor, "h w"] = self.scores.min(dim=0).indices
        return self.candidates.gather(0, winners.expand(1, 3, -1, -1))[0]

    def keep(self, threshold: float) -> Bool[Tensor, "h w"]:
        """The pixels of the fused view whose confidence, 1 - score, exceeds the threshold."""
        if self.scores is None:
            return torch.ones(self.render.shape[1:], dtype=torch.bool)
        return 1 - self.scores.amin(dim=0).float() > threshold
