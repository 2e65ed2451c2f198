"""No trigger hears of a call inside TorchScript. Its graph tells which of them would have."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any, Iterable

import torch

from torchmatrix.probe.check.marks import USES, Listener
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.journal import Journal, Places

_OPERATOR = re.compile(r"\baten::(\w+)")
_LAYER = re.compile(r"__torch__\.torch\.nn\.[\w.]*\.(\w+)")


def watch_torchscript(listeners: list[Listener], journal: Journal, places: Places) -> None:
    seen = Memory()

    def noting(run: Any) -> Any:
        @functools.wraps(run)
        def call(code: Any, /, *arguments: Any, **options: Any) -> Any:
            if code not in seen:
                seen[code] = True
                causes = _causes_in(code, listeners)
                journal.write({"scripted": places.innermost(sys._getframe()), "causes": causes})
            return run(code, *arguments, **options)

        return call

    for name in ("ScriptFunction", "ScriptMethod"):
        if kind := getattr(torch._C, name, None):
            kind.__call__ = noting(kind.__call__)


def _causes_in(code: Any, listeners: Iterable[Listener]) -> list[str]:
    try:
        graph = str(code.inlined_graph)
    except Exception:  # it has none if it is written in C++, and then it may do anything
        return sorted({one.cause for one in listeners} - {USES})
    operators = [f"_{name.strip('_')}_" for name in set(_OPERATOR.findall(graph))]
    layers = set(_LAYER.findall(graph))

    def is_in_graph(call: str) -> bool:
        *holders, name = call.split(".")
        if name in ("forward", "__call__"):
            return holders[-1] in layers
        # `cross_entropy` is `cross_entropy_loss` there, and `linalg.norm` is `linalg_norm`.
        return any(f"_{name.strip('_')}_" in operator for operator in operators)

    heard = {one.cause for one in listeners if any(map(is_in_graph, one.calls))}
    return sorted(heard - {USES})
