"""Choosing where to compute."""

import os

import torch

from had_app.config import DeviceName
from had_app.errors import UserError


def resolve_device(name: DeviceName) -> torch.device:
    available = torch.cuda.is_available()
    if name == "cuda" and not available:
        raise UserError("torch finds no NVIDIA GPU. Install a CUDA build of torch, or pass --device cpu.")
    if name == "cpu" or not available:
        return torch.device("cpu")
    # Under torchrun, each process of a machine takes its own GPU.
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


def usual_preset(name: DeviceName) -> str:
    return "gpu" if resolve_device(name).type == "cuda" else "cpu"
