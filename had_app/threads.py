"""The thread pool that runs CPU kernels.

Numba's own pool can abort when two threads enter it, as the trainer and a viewport do, so kernels are
compiled `nogil` and run here. Work is cut into pieces that depend on the data alone and each piece writes
its own output, so results do not depend on the number of threads.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
"""The cores that this process may use, unless the environment variable NUMBA_NUM_THREADS says otherwise."""

_pool = ThreadPoolExecutor(os.cpu_count(), "had-kernel")

# Not `fastmath=True`: that would let the compiler drop the checks that cull non-finite splats.
_FAST_MATH = {"contract", "nsz", "arcp", "reassoc"}

single: Callable[[Any], float] = np.float32  # type: ignore[assignment]
"""Inside a kernel, a plain Python number would turn its whole expression into float64."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use and keep the machine code on disk."""
    return numba.njit(nogil=True, cache=True, fastmath=_FAST_MATH, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that is compiled into the kernels that call it."""
    return numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")(function)


def run_parallel(work: Callable[..., None], pieces: int, *args: Any) -> None:
    """Call `work(worker, workers, *args)` on each thread; a worker takes every `workers`-th piece."""
    workers = max(1, min(THREADS, pieces))
    others = [_pool.submit(work, worker, workers, *args) for worker in range(1, workers)]
    try:
        work(0, workers, *args)
    finally:
        for other in others:
            other.result()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit torch's threads. They spin after each operation, so beside our kernels there must be just one."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
