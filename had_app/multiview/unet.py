"""The three-level U-Net behind both built-in models."""

from pathlib import Path
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad, pixel_shuffle, relu

from had_app.published.weights import fill, read_tensors


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        # Starting as the identity lets the network train without normalisation layers.
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
        return x + self.second(relu(self.first(x), inplace=True))


class UNet(nn.Module):
    """Works at a half, a quarter and an eighth of the size, which is what makes it affordable on a CPU.

    It takes any size, and a new one outputs zeros.
    """

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, int, int] = (24, 48, 64)) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.down = nn.ModuleList(
            [
                nn.Sequential(nn.Conv2d(inputs, fine, 2, stride=2), _Residual(fine)),
                nn.Sequential(nn.Conv2d(fine, middle, 2, stride=2), _Residual(middle)),
                nn.Sequential(
                    nn.Conv2d(middle, coarse, 2, stride=2), _Residual(coarse), _Residual(coarse, 2)
                ),
            ]
        )
        self.lift = nn.ModuleList([nn.Conv2d(middle, fine, 1), nn.Conv2d(coarse, middle, 1)])
        self.up = nn.ModuleList([_Residual(fine), _Residual(middle)])
        self.head = nn.Conv2d(fine, 4 * outputs, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Float[Tensor, "b inputs h w"]) -> Float[Tensor, "b outputs h w"]:
        height, width = x.shape[-2:]
        x = pad(x, (0, -width % 8, 0, -height % 8), mode="replicate").contiguous(
            memory_format=torch.channels_last
        )
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for level in (1, 0):
            x = self.up[level](
                skips[level] + interpolate(self.lift[level](x), scale_factor=2, mode="bilinear")
            )
        return pixel_shuffle(self.head(x), 2)[..., :height, :width]


class Network(nn.Module):
    """A module whose weights are one safetensors file."""

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        network = cls()
        fill(network, path, read_tensors(path))
        return network.to(device).eval()
