"""When a call must go by untouched: the compiler or a CUDA graph would record us with it."""

from __future__ import annotations

import sys
from typing import Callable

import torch

from torchmatrix.probe.intercept.frames import module_of, outwards

passing_by: list[str] = []  # it has an item while a CUDA graph is captured

# `torch.compile` takes a call of either for True.
is_compiling: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_compiling", getattr(torch._utils, "is_compiling", bool)
)


def is_compiled() -> bool:
    return is_compiling() or bool(passing_by) or _is_in_compiled_call()


def _is_in_compiled_call() -> bool:
    # `torch._compile` only keeps the compiler out, as of `checkpoint`, by way of the same file.
    return "torch._dynamo.eval_frame" in sys.modules and any(
        module_of(frame) == "torch._dynamo.eval_frame"
        and module_of(frame.f_back or frame) != "torch._compile"
        for frame in outwards(sys._getframe())
    )
