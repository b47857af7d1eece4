"""Adam over splats whose number changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Int
from torch import Tensor

from had_app.splats.splats import Splats


@dataclass(eq=False)
class Optimiser:
    """The splats with their two moments. Rows are only ever changed in all three together."""

    splats: Splats
    first_moments: Splats
    second_moments: Splats

    @classmethod
    def start(cls, splats: Splats) -> Self:
        return cls(splats.copy(), splats.map(torch.zeros_like), splats.map(torch.zeros_like))

    def update(self, gradients: Splats, rates: Mapping[str, float], count: int) -> None:
        """Take step number `count`, from 1, with a learning rate for each field."""
        counter = torch.full((), float(count), device=self.splats.device)
        for name, values in self.splats.tensors().items():
            if not values.numel():
                continue
            # What torch.optim.Adam(fused=True) runs, without its bookkeeping or its import of the compiler.
            torch._fused_adam_(
                [values],
                [getattr(gradients, name).contiguous()],
                [getattr(self.first_moments, name)],
                [getattr(self.second_moments, name)],
                [],
                [counter],
                lr=rates[name],
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-15,
                amsgrad=False,
                maximize=False,
            )

    def select(self, rows: Int[Tensor, " new"]) -> None:
        """Keep, repeat and reorder splats."""
        self.splats, self.first_moments, self.second_moments = (
            part.map(lambda tensor: tensor[rows])
            for part in (self.splats, self.first_moments, self.second_moments)
        )

    def forget(self, rows: Int[Tensor, " some"]) -> None:
        """Zero these splats' moments."""
        for moments in (self.first_moments, self.second_moments):
            for tensor in moments.tensors().values():
                tensor[rows] = 0
