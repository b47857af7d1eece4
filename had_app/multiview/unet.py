"""The U-Net behind both built-in models."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor, nn

from had_app.published.weights import fill, read_tensors
from had_app.pyramid import doubled, evened


def _block(width: int) -> nn.Module:
    """It has no normalisation, so it treats a training crop and a whole picture alike."""
    from diffusers.models.unets.unet_2d_blocks import AutoencoderTinyBlock  # This takes seconds.

    block = AutoencoderTinyBlock(width, width, "relu")
    for layer in block.conv[:-1:2]:
        nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(block.conv[-1].weight)
    return block


def head(inputs: int, outputs: int) -> nn.Conv2d:
    """A last layer. A new one outputs zeros."""
    layer = nn.Conv2d(inputs, outputs, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class UNet(nn.Module):
    """Its first level is at half the picture's size, which is what makes it affordable on a CPU."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        steps = itertools.pairwise([inputs, *widths])
        self.shrink = nn.ModuleList(nn.Conv2d(before, width, 2, stride=2) for before, width in steps)
        self.down = nn.ModuleList(map(_block, widths))
        self.lift = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in itertools.pairwise(widths))
        self.up = nn.ModuleList(map(_block, widths[:-1]))

    def forward(self, x: Float[Tensor, "b inputs h w"]) -> list[Float[Tensor, "b width _h _w"]]:
        """Each level's features, finest first. Odd sides are rounded up."""
        levels = []
        for shrink, block in zip(self.shrink, self.down, strict=True):
            # Channels last suits the blocks, and the change is cheaper on the smaller picture.
            levels.append(x := block(shrink(evened(x)).contiguous(memory_format=torch.channels_last)))
        for level in reversed(range(len(self.up))):
            below = doubled(self.lift[level](levels[level + 1]), levels[level])
            levels[level] = self.up[level](levels[level] + below)
        return levels


class Network(nn.Module):
    """A module whose weights are one safetensors file."""

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        network = cls()
        fill(network, path, read_tensors(path))
        return network.to(device).eval()

    @classmethod
    def on_first_use(cls, path: Path, device: torch.device) -> Callable[[], Self]:
        """So that importing diffusers does not delay the first picture."""
        return cache(lambda: cls.load(path, device))
