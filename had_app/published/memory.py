"""Fitting the large models on a small GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn


class LargeModel:
    """A prior or scorer that can trade time for memory."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.frugal = False
        """If set, candidates run one at a time, and the network is on the GPU only while it works."""
        self._network, self._device = network, device
        try:
            network.to(device)
        except torch.OutOfMemoryError:
            self.become_frugal()

    def become_frugal(self) -> None:
        self.frugal = True
        self._network.to("cpu")
        torch.cuda.empty_cache()

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            if self.frugal:
                self._network.to(self._device)
            yield
        finally:
            if self.frugal:
                self.become_frugal()


def wide_half(device: torch.device, allowed: bool) -> torch.dtype:
    """bfloat16, which cannot overflow where float32 does not, on a GPU that has it. Otherwise float32."""
    fast = allowed and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if fast else torch.float32


def autocast(dtype: torch.dtype) -> AbstractContextManager[Any]:
    return nullcontext() if dtype == torch.float32 else torch.autocast("cuda", dtype)
