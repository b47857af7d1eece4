"""A generated view, and the fusion and mask that follow from it.

Scores are stored and masks derived, so a new threshold applies at once.
"""

from dataclasses import dataclass, field

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.config import MaskConfig
from had_app.scene.camera import Camera
from had_app.scene.photos import from_bytes, resized, to_bytes


@dataclass(frozen=True, eq=False)
class Fusion:
    pixels: UInt8[Tensor, "3 h w"]
    scores: Float[Tensor, "h w"] | None


def fuse(
    candidates: UInt8[Tensor, "k 3 h w"], scores: Float[Tensor, "k h w"] | None, mask: MaskConfig
) -> Fusion:
    if scores is None:
        return Fusion(candidates[0], None)
    if mask.fusion == "argmin":
        lowest, winners = scores.min(dim=0)
        return Fusion(candidates.gather(0, winners.expand(1, 3, -1, -1))[0], lowest)
    confidence = (1 - scores.float()).clamp_min(1e-6)
    shares = confidence / confidence.sum(dim=0)
    return Fusion((shares[:, None] * candidates).sum(dim=0).round().byte(), (shares * scores).sum(dim=0))


def keep_weights(fusion: Fusion, threshold: float, mask: MaskConfig) -> Float[Tensor, "h w"]:
    """1 where the confidence, 1 - score, exceeds the threshold, and 0 elsewhere, unless the mask is soft."""
    if fusion.scores is None or mask.kind == "none":
        return torch.ones(fusion.pixels.shape[1:])
    confidence = 1 - fusion.scores.float()
    if mask.kind == "soft":
        return ((confidence - threshold) / (2 * mask.softness) + 0.5).clamp(0, 1)
    return (confidence > threshold).float()


@dataclass(frozen=True, eq=False)
class NovelView:
    """Read-only, and on the CPU."""

    camera: Camera
    step: int
    """When it was generated."""
    references: tuple[str, ...]
    """The name of each candidate's reference photo."""
    render: UInt8[Tensor, "3 h w"]
    alpha: UInt8[Tensor, "h w"]
    candidates: UInt8[Tensor, "k 3 h w"]
    scores: Float[Tensor, "k h w"] | None
    """Predicted absolute errors; higher is worse. Without a scorer there is one candidate, unmasked."""
    _fusions: dict[str, Fusion] = field(default_factory=dict, init=False, repr=False)

    def fused(self, mask: MaskConfig) -> Fusion:
        if mask.fusion not in self._fusions:
            self._fusions[mask.fusion] = fuse(self.candidates, self.scores, mask)
        return self._fusions[mask.fusion]

    def shrunk_to(self, max_side: int) -> "NovelView":
        camera = self.camera.shrunk_to(max_side)
        layers = torch.cat([self.render, self.alpha[None], self.candidates.flatten(0, 1)])
        layers = to_bytes(resized(from_bytes(layers[None]), camera))[0]
        scores = None if self.scores is None else resized(self.scores[None].float(), camera)[0].half()
        render = layers[:3].clone()
        alpha = layers[3].clone()
        candidates = layers[4:].unflatten(0, (-1, 3)).clone()
        return NovelView(camera, self.step, self.references, render, alpha, candidates, scores)

    def keep(self, threshold: float, mask: MaskConfig) -> Float[Tensor, "h w"]:
        """How much each pixel of the fused view supervises the splats."""
        return keep_weights(self.fused(mask), threshold, mask) * (self.alpha >= 255 * mask.min_alpha)
