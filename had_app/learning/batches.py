"""Random, augmented crops of curated pairs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.learning.pairs import Pair, list_pairs, read_pair
from had_app.multiview.evidence import RENDER_PICTURES, WARP_PICTURES, gather_context, groups
from had_app.scene.photos import from_bytes


@dataclass(frozen=True, eq=False)
class Batch:
    evidence: Float[Tensor, "b 39 side side"]
    truth: Float[Tensor, "b 3 side side"]


class Batches:
    """Holds every pair's evidence in half precision: 84 bytes a pixel."""

    def __init__(self, folder: Path, device: torch.device, *, match_exposure: bool = False) -> None:
        truth_of = _matched_truth if match_exposure else lambda pair: from_bytes(pair.truth)
        self._stacks = [
            torch.cat([gather_context(pair.query), 2 * truth_of(pair) - 1]).half()
            for pair in (read_pair(path, index, device) for path, index in list_pairs(folder))
        ]
        self._shortest_side = min(min(stack.shape[1:]) for stack in self._stacks)

    def draw(self, random: np.random.Generator, size: int, side: int) -> Batch:
        crops = torch.stack([self._crop(random, min(side, self._shortest_side)) for _ in range(size)])
        return Batch(crops[:, :-3], (crops[:, -3:] + 1) / 2)

    def _crop(self, random: np.random.Generator, side: int) -> Float[Tensor, "42 side side"]:
        stack = self._stacks[random.integers(len(self._stacks))]
        top, left = (random.integers(extent - side + 1) for extent in stack.shape[1:])
        crop = stack[:, top : top + side, left : left + side].float()
        crop = crop.flip([axis for axis in (1, 2) if random.random() < 0.5])
        crop = crop.transpose(1, 2).contiguous() if random.random() < 0.5 else crop
        # A few scenes have few colours, and some are dim, so vary hue and exposure.
        order = random.permutation(3).tolist()
        gain = crop.new_tensor(random.uniform(0.8, 1.3) * random.uniform(0.9, 1.1, (3, 1, 1)))
        render, warps = groups(crop[None, :-3])
        for layers in (render[0, : 3 * RENDER_PICTURES], warps[0, :, : 3 * WARP_PICTURES], crop[-3:]):
            pictures = layers.unflatten(-3, (-1, 3))
            pictures.copy_(((pictures[..., order, :, :] + 1) * gain - 1).clamp_max(1))
        return crop


def _matched_truth(pair: Pair) -> Float[Tensor, "3 h w"]:
    """The photo at the render's exposure. A prior cannot know the difference, but a scorer must count it."""
    truth, color = from_bytes(pair.truth), pair.query.color
    gains = ((color + 0.02) / (truth + 0.02)).flatten(1).median(dim=1).values
    return (truth * gains[:, None, None]).clamp_max(1)
