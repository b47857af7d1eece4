"""What a prior is, and how its name on the command line becomes one."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.multiview.plugins import build_plugin
from had_app.multiview.query import Query, Reference
from had_app.priors.builtin import BuiltinPrior
from had_app.published.catalogue import DIFIX, settle_models


@runtime_checkable
class Prior(Protocol):
    """Constructed with the `torch.device` that it runs on."""

    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        """One candidate in 0..1 for each reference. They come together so that work can be shared."""
        ...


def build_prior(config: Config, device: torch.device) -> Prior | None:
    match settle_models(config).prior:
        case "none":
            return None
        case "builtin":
            return BuiltinPrior(device)
        case "difix":
            folder = DIFIX.locate(config.published.difix)
            # These import diffusers, which takes seconds.
            from had_app.priors.difix.load import load_difix
            from had_app.priors.difix.prior import DifixPrior

            return DifixPrior(load_difix(folder), device, half=config.published.half)
        case name:
            return build_plugin(name, "--prior", Prior, device)
