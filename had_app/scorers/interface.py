"""What a scorer is, and how its name on the command line becomes one."""

from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.plugins import build_plugin
from had_app.multiview.query import Query
from had_app.scorers.builtin import BuiltinScorer


@runtime_checkable
class Scorer(Protocol):
    """Constructed with the `torch.device` that it runs on."""

    def score(self, query: Query, candidates: Float[Tensor, "k 3 h w"]) -> Float[Tensor, "k h w"]:
        """Each pixel's predicted absolute error, averaged over RGB, in 0..1. Higher is worse."""
        ...


def build_scorer(name: str, device: torch.device) -> Scorer | None:
    if name == "none":
        return None
    return BuiltinScorer(device) if name == "builtin" else build_plugin(name, "--scorer", Scorer, device)
