"""Note how the program calls some APIs. The host knows whether that fits another release."""

from __future__ import annotations

import functools
import inspect
import json
from typing import Any, Sequence

import torch

from torchmatrix.probe.check.answers import Found
from torchmatrix.probe.check.marks import USES, Listener
from torchmatrix.probe.check.questions import of_call, only_if
from torchmatrix.probe.intercept.call import Call


def use_listeners(apis: Sequence[str]) -> list[Listener]:
    def use_of(call: Call) -> str | Found | None:
        """As JSON: the API, the number of positional arguments, and the keywords."""
        if call.is_torchs:
            return None
        api = call.name.rpartition(" ")[2]
        if api != call.name:  # an import, which fails only if the API is missing
            return None if call.error else json.dumps([api, None, []])
        holder, found = _resolved(api)
        has_owner = isinstance(holder, type) or isinstance(found, type)
        if has_owner and not _is_its_own(call, holder, found):
            return None
        use = json.dumps([api, len(call.arguments) - has_owner, list(call.keywords)])
        return only_if(use, of_call(call, "is_spelled", api)) if _has_alias(api, found) else use

    return [Listener(USES, [api, f"import {api}"], use_of) for api in apis]


@functools.lru_cache(maxsize=None)
def _resolved(api: str) -> tuple[Any, Any]:
    *path, name = api.split(".")[1:]
    holder = functools.reduce(getattr, path, torch)
    if isinstance(holder, type):
        return holder, inspect.getattr_static(holder, name, None)
    return holder, vars(holder).get(name)  # not what the watcher put on the module's class


def _has_alias(api: str, found: Any) -> bool:
    """`torch.autocast` is `torch.amp.autocast`, and a release may have only the first."""
    *_, module, name = api.split(".")
    return module != "torch" and isinstance(found, type) and vars(torch).get(name) is found


def _is_its_own(call: Call, holder: Any, found: Any) -> bool:
    """A class is watched with its subclasses in torch, which have signatures of their own."""
    kind = call.owner if isinstance(call.owner, type) else type(call.owner)
    nearest = next(base for base in kind.__mro__ if base.__module__.partition(".")[0] == "torch")
    if isinstance(found, type):
        return nearest is found
    name = call.name.rpartition(".")[2]
    return inspect.getattr_static(nearest, name) is inspect.getattr_static(holder, name)
