"""What a prior is, and how its name on the command line becomes one."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.plugins import build_plugin
from had_app.multiview.query import Query, Reference
from had_app.priors.builtin import BuiltinPrior


@runtime_checkable
class Prior(Protocol):
    """Constructed with the `torch.device` that it runs on."""

    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        """One candidate in 0..1 for each reference. They come together so that work can be shared."""
        ...


def build_prior(name: str, device: torch.device) -> Prior | None:
    if name == "none":
        return None
    return BuiltinPrior(device) if name == "builtin" else build_plugin(name, "--prior", Prior, device)
