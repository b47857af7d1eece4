"""The training loop of every network. It resumes from a file beside the weights, and runs under torchrun."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from had_app import ranks
from had_app.errors import UserError
from had_app.files import write_atomically

_WARM_UP_STEPS = 100
_SAVE_SECONDS = 30.0
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def train_network(
    network: nn.Module,
    loss_of: Callable[[np.random.Generator], Float[Tensor, ""]],
    out: Path,
    *,
    steps: int,
    rate: float,
    seed: int,
) -> Iterator[tuple[int, float]]:
    """Yield each step's number and loss. `out` is only written once the last step is done.

    Every rank must start from the same weights. Each draws its own batches, and they average their gradients.
    """
    learning = {name: value for name, value in network.named_parameters() if value.requires_grad}
    optimiser = torch.optim.AdamW(learning.values(), betas=(0.9, 0.99), weight_decay=0.02)
    # Frozen weights are not saved with the progress; they come from their own file each time.
    changing = learning | dict(network.named_buffers())
    unfinished, writes = out.with_name(f"{out.name}.unfinished"), ranks.rank() == 0
    saved = ranks.from_first_rank(unfinished.read_bytes() if writes and unfinished.exists() else None)
    first = 0 if saved is None else _restore(unfinished, saved, changing, optimiser)
    saved_at = time.monotonic()
    for step in range(first, steps):
        schedule = min(1, (step + 1) / _WARM_UP_STEPS) * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = rate * schedule
        loss = loss_of(np.random.default_rng([seed, step, ranks.rank()]))
        optimiser.zero_grad()
        loss.backward()
        loss = loss.detach()
        ranks.average([loss, *(value.grad for value in learning.values() if value.grad is not None)])
        if not loss.isfinite():
            raise UserError(f"The loss of step {step + 1} is not finite. Continue with a lower --rate.")
        nn.utils.clip_grad_norm_(learning.values(), 0.25)
        optimiser.step()
        if writes and time.monotonic() - saved_at > _SAVE_SECONDS:
            adam = {
                f"{name}/{key}": optimiser.state[learning[name]][key]
                for name in learning
                for key in _ADAM_STATE
            }
            _write(unfinished, changing | adam)
            saved_at = time.monotonic()
        yield step + 1, loss.item()
    if writes:
        _write(out, network.state_dict())
        unfinished.unlink(missing_ok=True)


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    write_atomically(path, save({key: value.detach().cpu().contiguous() for key, value in tensors.items()}))


@torch.no_grad()
def _restore(path: Path, data: bytes, changing: dict[str, Tensor], optimiser: torch.optim.Optimizer) -> int:
    """Return the number of steps that had been taken."""
    try:
        tensors = load(data)
        for name, value in changing.items():
            value.copy_(tensors[name])
        names = [name for name, value in changing.items() if value.requires_grad]
        state = [{key: tensors[f"{name}/{key}"] for key in _ADAM_STATE} for name in names]
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"Cannot continue from {path} ({error}). Delete it to start afresh.") from error
    optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(enumerate(state))})
    return int(state[0]["step"])
