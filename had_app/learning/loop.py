"""The training loop of the built-in networks. It resumes from a file beside the weights."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.multiview.unet import Network

_WARM_UP_STEPS = 100
_SAVE_SECONDS = 30.0


def train_network(
    network: Network,
    loss_of: Callable[[np.random.Generator], Float[Tensor, ""]],
    out: Path,
    *,
    steps: int,
    rate: float,
    seed: int,
) -> Iterator[tuple[int, float]]:
    """Yield each step's number and loss. `out` is only written once the last step is done."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), weight_decay=0.02)
    unfinished = out.with_name(f"{out.name}.unfinished")
    first = _restore(unfinished, network, optimiser) if unfinished.exists() else 0
    saved_at = time.monotonic()
    for step in range(first, steps):
        schedule = min(1, (step + 1) / _WARM_UP_STEPS) * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = rate * schedule
        loss = loss_of(np.random.default_rng([seed, step]))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.25)
        optimiser.step()
        if time.monotonic() - saved_at > _SAVE_SECONDS:
            _store(unfinished, network, optimiser)
            saved_at = time.monotonic()
        yield step + 1, loss.item()
    network.save(out)
    unfinished.unlink(missing_ok=True)


def _store(path: Path, network: Network, optimiser: torch.optim.Optimizer) -> None:
    tensors = {
        f"{name}/{key}": value.detach().cpu().contiguous()
        for name, parameter in network.named_parameters()
        for key, value in {"value": parameter, **optimiser.state[parameter]}.items()
    }
    write_atomically(path, save(tensors))


def _restore(path: Path, network: Network, optimiser: torch.optim.Optimizer) -> int:
    """Load what `_store` wrote, and return the number of steps that had been taken."""
    try:
        tensors = load(path.read_bytes())
        names = [name for name, _ in network.named_parameters()]
        network.load_state_dict({name: tensors[f"{name}/value"] for name in names})
        state = [
            {key: tensors[f"{name}/{key}"] for key in ("step", "exp_avg", "exp_avg_sq")} for name in names
        ]
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"Cannot continue from {path} ({error}). Delete it to start afresh.") from error
    optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(enumerate(state))})
    return int(state[0]["step"])
