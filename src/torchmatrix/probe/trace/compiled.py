"""A compiled function is one call. The tracer stands aside while it runs, and goes on after it."""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.compiling import is_compiling
from torchmatrix.probe.intercept.interceptor import interceptor
from torchmatrix.probe.trace.tracer import Tracer


def compile_watched(tracer: Tracer, call: Call) -> Any:
    """Make a call of `torch.compile`."""
    place = tracer.places.innermost(call.caller)

    def watched(result: Any) -> Any:
        if isinstance(result, torch.nn.Module) and "forward" in vars(result):
            vars(result)["forward"] = watched(result.forward)
        elif type(result) is FunctionType:
            return _as_one_call(tracer, result, place)
        else:
            interceptor().stand_aside()
            tracer.stop_paths()
        return result

    def decorator(model: Any) -> Any:
        with tracer.without_paths(), interceptor().aside():
            compiled = made(model)
        return watched(compiled)

    with tracer.without_paths(), interceptor().aside():
        made = call.run()
    return decorator if call.argument(0, "model") is None else watched(made)


def _as_one_call(tracer: Tracer, function: Any, place: str | None) -> Any:
    def run(*arguments: Any, **keywords: Any) -> Any:
        with tracer.without_paths(), interceptor().aside():
            return function(*arguments, **keywords)

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling() or interceptor().is_aside:
            return function(*arguments, **keywords)
        call = Call("torch.compile", "compiled", run, arguments, keywords, sys._getframe(1))
        call.made_at = place
        return tracer.make(call)

    return compiled
