"""Wrap each hook that the program registers, so that the tracer hears of its calls."""

from __future__ import annotations

import copy
import functools
import operator
import re
import sys
from typing import Any, Callable

import torch

from torchmatrix.probe.importing import after_import
from torchmatrix.probe.intercept.call import Call, Watch, parameter_names
from torchmatrix.probe.intercept.compiling import is_compiled
from torchmatrix.probe.intercept.frames import OURS, TORCH, module_of, outwards, whose
from torchmatrix.probe.intercept.interceptor import interceptor
from torchmatrix.probe.intercept.stand_ins import Disguised, inside
from torchmatrix.probe.trace.tracer import Tracer

_FREED_HOOKS_CRASH = str(torch.__version__).startswith(("1.8.", "1.9."))
_last_removed: list[_Hook] = []


def watch_registrations(tracer: Tracer) -> None:
    def watch(holder: Any, name: str, kinds: dict[int, str]) -> None:
        around = functools.partial(_register, tracer, kinds)
        if isinstance(holder, type):
            interceptor().watch_method(holder, name, Watch(name, around, base=holder))
        else:
            interceptor().watch(f"{holder.__name__}.{name}", around)

    def watch_graph(graph: Any) -> None:
        if hasattr(graph, "register_multi_grad_hook"):
            watch(graph, "register_multi_grad_hook", {1: "multi-grad hook"})
        if hasattr(graph, "saved_tensors_hooks"):
            watch(graph.saved_tensors_hooks, "__init__", {1: "pack hook", 2: "unpack hook"})

    for holder in (torch.Tensor, torch.nn.Module, torch.nn.modules.module, torch.optim.Optimizer):
        for name in [name for name in vars(holder) if re.fullmatch(r"_?register_\w*hook", name)]:
            kind = re.sub(r"_?register_(module_)?", "", name).replace("_", " ")
            kind = "tensor hook" if kind == "hook" else kind.replace("pre h", "pre-h")
            watch(holder, name, {int(isinstance(holder, type)): kind})
    after_import("torch.autograd.graph", watch_graph)


def _register(tracer: Tracer, kinds: dict[int, str], call: Call) -> Any:
    """`kinds` says which arguments are hooks, by their place."""
    for place, kind in {} if is_compiled() or is_torchs_own_call(call) else kinds.items():
        name = parameter_names(call.function)[place]
        if callable(hook := call.argument(place, name)):
            is_leaf = isinstance(call.owner, torch.Tensor) and call.owner.is_leaf
            about = _about(hook, kind, tracer.places.innermost(call.caller))
            about["tensor"] = id(call.owner) if is_leaf else None
            if place == min(kinds) and (recording := tracer.recording):
                recording.note_registration(call, about["at"])
            call.replace(place, name, _Hook(hook, functools.partial(tracer.hook, about)))
    return call.run()


def as_hook(function: Any, kind: str, at: str | None, tracer: Tracer) -> Any:
    """A function of the program's that torch calls back, with each call noted and no more."""
    about = _about(function, kind, at)

    def tell(call: Call) -> Any:
        if recording := tracer.recording:
            recording.note_hook(about, call)
        return call.run()

    return _Hook(function, tell)


class _Hook(Disguised):
    """Passes for the user's hook, and is saved as that hook: a checkpoint holds nothing of ours."""

    __slots__ = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        hook = inside(self)
        if is_compiled():
            return hook(*arguments, **keywords)
        holders = sys.getrefcount(self)
        result = _teller(self)(Call("", "hook", hook, arguments, keywords, sys._getframe(1)))
        # Before 1.10 torch crashes if a hook that removes itself is freed. So this one must
        # outlive the call if the user's would, being held by more than our three references.
        if sys.getrefcount(self) < holders and sys.getrefcount(hook) > 3 and _FREED_HOOKS_CRASH:
            _last_removed[:] = [self]
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> _Hook:
        return _Hook(copy.deepcopy(inside(self), memo), _teller(self))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return operator.getitem, ([inside(self)], 0)


_teller: Callable[[_Hook], Callable[[Call], Any]] = vars(Disguised)["__call__"].__get__


def _about(hook: Any, kind: str, at: str | None) -> dict[str, Any]:
    while isinstance(hook, functools.partial):
        hook = hook.func
    name = str(getattr(hook, "__name__", type(hook).__name__))
    return {"hook": kind, "name": name, "at": at, "tensor": None}


def is_torchs_own_call(call: Call) -> bool:
    """How torch uses its own API varies with the release, and is not the program's doing."""
    passing_on = (torch.Tensor.backward.__module__, "torch.overrides", "torch.utils._device")
    owners = (whose(f) for f in outwards(call.caller) if module_of(f) not in passing_on)
    return next((owner for owner in owners if owner is not OURS), None) is TORCH
