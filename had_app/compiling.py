"""Fusing chains of small tensor operations on a GPU, where launching them costs more than running them."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
R = TypeVar("R")


def fused_on_gpu(function: Callable[P, R]) -> Callable[P, R]:
    """Compile calls whose first argument is a CUDA tensor, if Triton is there. Others run as written."""

    @functools.cache
    def for_gpu() -> Any:
        if find_spec("triton") is None:
            return function
        compiled = torch.compile(function, dynamic=True)
        # A compiler that fails then costs speed, with a warning, and not the run.
        torch._dynamo.config.suppress_errors = True
        return compiled

    @functools.wraps(function)
    def dispatch(*args: Any, **options: Any) -> Any:
        return (for_gpu() if args[0].is_cuda else function)(*args, **options)

    return dispatch
