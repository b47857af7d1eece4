"""What a scorer is, and how its name on the command line becomes one."""

from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.multiview.plugins import build_plugin
from had_app.multiview.query import Query
from had_app.published.catalogue import LVSM, settle_models
from had_app.scorers.builtin import BuiltinScorer
from had_app.scorers.lvsm.network import load_lvsm
from had_app.scorers.lvsm.scorer import LvsmScorer


@runtime_checkable
class Scorer(Protocol):
    """Constructed with the `torch.device` that it runs on."""

    def score(self, query: Query, candidates: Float[Tensor, "k 3 h w"]) -> Float[Tensor, "k h w"]:
        """Each pixel's predicted absolute error, averaged over RGB, in 0..1. Higher is worse."""
        ...


def build_scorer(config: Config, device: torch.device) -> Scorer | None:
    match settle_models(config).scorer:
        case "none":
            return None
        case "builtin":
            return BuiltinScorer(device)
        case "lvsm":
            settings = config.published
            network = load_lvsm(LVSM.locate(settings.lvsm))
            return LvsmScorer(network, device, half=settings.half, batch_statistics=settings.batch_statistics)
        case name:
            return build_plugin(name, "--scorer", Scorer, device)
