"""Which objects the program's own calls pass to each other, and which of them have hooks."""

from __future__ import annotations

import re
from typing import Any, Sequence

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.trace.parts import Parts, is_layer

_STATE = re.compile(r"(parameters|buffers)\[.*|optimizer\..*|.*\.grad")


class Wiring:
    """It knows objects by their ids, so that it keeps none alive."""

    def __init__(self) -> None:
        self._hooked: set[int] = set()

    def of_registration(self, call: Call, at: str | None) -> dict[str, Any]:
        self._hooked.add(id(call.owner))
        return {
            "registers": call.function.__name__,
            "at": at,
            "on": id(call.owner),
            "is_on_module": isinstance(call.owner, torch.nn.Module),
            "options": {name: x for name, x in call.keywords.items() if isinstance(x, bool)},
        }

    def of_call(self, stack: Sequence[Call], inputs: Parts) -> dict[str, Any] | None:
        """None for one that is made by a layer, a hook or another call of torch's."""
        *outer, call = stack
        if not all(one.kind == "forward" and not is_layer(one.owner) for one in outer):
            return None
        wiring: dict[str, Any] = {"given": ids_of(inputs)}
        if call.kind == "forward":
            wiring["layer"] = id(call.owner)
            wiring["hooked"] = self._hooked_within(call.owner) if self._hooked else []
        return wiring

    def _hooked_within(self, layer: Any) -> list[tuple[int, str]]:
        module = torch.nn.Module
        parts = [*module.named_modules(layer), *module.named_parameters(layer)]
        return [(id(part), name) for name, part in parts if id(part) in self._hooked]


def ids_of(parts: Parts) -> dict[str, int]:
    return {
        path: id(part.value)
        for path, part in parts.items()
        if torch.is_tensor(part.value) and not _STATE.fullmatch(path)
    }
