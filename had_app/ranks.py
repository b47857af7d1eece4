"""This process's place among those that `torchrun` started. Without torchrun it is rank 0 of 1."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def rank_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def my_share(jobs: Sequence[T]) -> Sequence[T]:
    return jobs[rank() :: rank_count()]


@contextmanager
def connected(device: torch.device) -> Iterator[None]:
    """Needed around `from_first_rank` and `average`."""
    if rank_count() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_first_rank(value: T) -> T:
    """Rank 0's value, since other machines may not see its disk."""
    box = [value]
    if rank_count() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its mean over the ranks, in one exchange."""
    if rank_count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / rank_count()
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))
