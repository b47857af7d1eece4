"""Adam over splats whose number changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from had_app.splats.splats import Splats
from had_app.threads import run_parallel

_MIN_ROWS = 4096
"""Fewer are not worth another thread."""


@dataclass(eq=False)
class Optimiser:
    """The splats with their two moments. Rows are only ever changed in all of them together."""

    splats: Splats
    first_moments: Splats
    second_moments: Splats
    marks: Int[Tensor, " n"]
    """The number of the edit that removed each splat, or 0."""

    @classmethod
    def start(cls, splats: Splats) -> Self:
        marks = torch.zeros(len(splats), dtype=torch.int32, device=splats.device)
        return cls(splats.copy(), splats.map(torch.zeros_like), splats.map(torch.zeros_like), marks)

    def update(self, gradients: Splats, rates: Mapping[str, float], count: int) -> None:
        """Take step number `count`, from 1, with a learning rate for each field."""
        counter = torch.full((), float(count), device=self.splats.device)
        blocks = 1 if counter.is_cuda else len(self.splats) // _MIN_ROWS
        run_parallel(self._update_rows, blocks, gradients, rates, counter)

    def _update_rows(
        self,
        worker: int,
        workers: int,
        gradients: Splats,
        rates: Mapping[str, float],
        counter: Float[Tensor, ""],
    ) -> None:
        if worker and torch.get_num_threads() > 1:  # A thread of our pool must not start a pool of torch's.
            torch.set_num_threads(1)
        # Cut at whole vectors, so that every element is rounded the same way however many threads there are.
        length = 64 * -(-len(self.splats) // (64 * workers))
        rows = slice(worker * length, (worker + 1) * length)
        for name in self.splats.tensors():
            parts = (self.splats, gradients, self.first_moments, self.second_moments)
            values, gradient, first, second = (getattr(part, name)[rows] for part in parts)
            if not values.numel():
                continue
            # What torch.optim.Adam(fused=True) runs, without its bookkeeping or its import of the compiler.
            torch._fused_adam_(
                [values],
                [gradient.contiguous()],
                [first],
                [second],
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
            part.rows(rows) for part in (self.splats, self.first_moments, self.second_moments)
        )
        self.marks = self.marks[rows]

    def forget(self, rows: Int[Tensor, " some"]) -> None:
        """Zero these splats' moments."""
        for moments in (self.first_moments, self.second_moments):
            for tensor in moments.tensors().values():
                tensor[rows] = 0
