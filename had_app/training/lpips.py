"""LPIPS (Zhang et al., 2018) without torchvision. VGG and AlexNet figures are not comparable."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from had_app.errors import UserError
from had_app.published.catalogue import ALEXNET
from had_app.published.weights import fill, read_tensors, take

Network = Literal["vgg", "alex"]
LABELS = {"vgg": "LPIPS-VGG", "alex": "LPIPS-Alex"}
MIN_SIDE = 32

_VGG_REPOSITORY = "timm/vgg16.tv_in1k"
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)


class Lpips(nn.Module):
    def __init__(self, network: Network) -> None:
        """VGG comes from the hub and AlexNet from `had-studio download`."""
        super().__init__()
        self.label = LABELS[network]
        stages = _vgg_stages() if network == "vgg" else _alexnet_stages()
        # Laid out flat, so that the keys are torchvision's.
        self.features = nn.Sequential(*(layer for stage in stages for layer in stage))
        self._stages = [nn.Sequential(*stage) for stage in stages]
        backbone = _fetch_vgg() if network == "vgg" else ALEXNET.locate()
        fill(self, backbone, read_tensors(backbone))
        # Located rather than imported, because importing torchmetrics takes seconds.
        folder = distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models")
        path = Path(str(folder)) / f"{network}.pth"
        tensors = read_tensors(path)
        self.weights = nn.ParameterList(
            take(path, tensors, f"lin{i}.model.1.weight", (1, None, 1, 1)) for i in range(5)
        )

    @torch.no_grad()
    def forward(self, a: Float[Tensor, "3 h w"], b: Float[Tensor, "3 h w"]) -> float:
        """Pictures are in 0..1."""
        if min(a.shape[1:]) < MIN_SIDE:
            raise UserError(f"LPIPS needs pictures of at least {MIN_SIDE} pixels a side. Pass --lpips none.")
        shift, scale = a.new_tensor([_SHIFT, _SCALE])[..., None, None]
        x, distance = (2 * torch.stack([a, b]) - 1 - shift) / scale, a.new_zeros(())
        for stage, weights in zip(self._stages, self.weights, strict=True):
            x = stage(x)
            unit = x / (x.square().sum(dim=1, keepdim=True).sqrt() + 1e-10)
            distance += (weights[0] * (unit[0] - unit[1]).square()).sum(dim=0).mean()
        return distance.item()


def _vgg_stages() -> list[list[nn.Module]]:
    stages: list[list[nn.Module]] = []
    inputs = 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        stage: list[nn.Module] = [nn.MaxPool2d(2)] if stages else []
        for _ in range(count):
            stage += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
            inputs = width
        stages.append(stage)
    return stages


def _alexnet_stages() -> list[list[nn.Module]]:
    return [
        [nn.Conv2d(3, 64, 11, stride=4, padding=2), nn.ReLU()],
        [nn.MaxPool2d(3, 2), nn.Conv2d(64, 192, 5, padding=2), nn.ReLU()],
        [nn.MaxPool2d(3, 2), nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()],
        [nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()],
        [nn.Conv2d(256, 256, 3, padding=1), nn.ReLU()],
    ]


def _fetch_vgg() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_VGG_REPOSITORY, "model.safetensors"))
    except Exception as error:  # The hub's client passes on whatever its transport raises.
        raise UserError(
            f"LPIPS needs {_VGG_REPOSITORY} (0.55 GB) from huggingface.co, which could not be fetched "
            f"({error}). Go online once, or pass --lpips none."
        ) from error
