"""HAD's scoring branch. Module names are those of the authors' checkpoint."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, relu


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class _Double(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        first = _conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
        second = _conv(outputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
        self.double_conv = nn.Sequential(*first, *second)

    def forward(self, x: Float[Tensor, "k inputs h w"]) -> Float[Tensor, "k outputs h w"]:
        return self.double_conv(x)


class _Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _conv(64, 64)
        self.bn1 = nn.BatchNorm2d(64)
        self.conv2 = _conv(64, 64)
        self.bn2 = nn.BatchNorm2d(64)

    def forward(self, x: Float[Tensor, "k 64 h w"]) -> Float[Tensor, "k 64 h w"]:
        return relu(x + self.bn2(self.conv2(relu(self.bn1(self.conv1(x)), inplace=True))), inplace=True)


class ScoringUNet(nn.Module):
    """Calling it runs the trunk. `output_confidence` gives 1 - score; `output_image` aids training."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = _Double(12, 64), _Double(64, 128), _Double(128, 256)
        self.bottleneck = _Double(256, 512)
        self.upconv3, self.upconv2, self.upconv1 = (
            nn.ConvTranspose2d(2 * c, c, 2, stride=2) for c in (256, 128, 64)
        )
        self.conv_up3, self.conv_up2, self.conv_up1 = (_Double(2 * c, c) for c in (256, 128, 64))
        self.output_image, self.output_confidence = (
            nn.Sequential(_Residual(), _Residual(), nn.Conv2d(64, outputs, 1), nn.Sigmoid())
            for outputs in (3, 1)
        )

    def forward(
        self,
        features: Float[Tensor, "6 h w"],
        candidates: Float[Tensor, "k 3 h w"],
        renders: Float[Tensor, "#k 3 h w"],
    ) -> Float[Tensor, "k 64 h w"]:
        """Pictures are in 0..1."""
        x = torch.cat(
            [features.expand(len(candidates), -1, -1, -1), candidates, renders.expand_as(candidates)], dim=1
        )
        skips = []
        for down in (self.conv1, self.conv2, self.conv3):
            skips.append(down(x))
            x = avg_pool2d(skips[-1], 2)
        x = self.bottleneck(x)
        for up, merge in (
            (self.upconv3, self.conv_up3),
            (self.upconv2, self.conv_up2),
            (self.upconv1, self.conv_up1),
        ):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        return x
