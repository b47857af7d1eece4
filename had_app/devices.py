"""Choosing where to compute."""

import torch

from had_app.config import DeviceName
from had_app.errors import UserError


def resolve_device(name: DeviceName) -> torch.device:
    available = torch.cuda.is_available()
    if name == "cuda" and not available:
        raise UserError("torch finds no NVIDIA GPU. Install a CUDA build of torch, or pass --device cpu.")
    return torch.device("cuda" if name != "cpu" and available else "cpu")
