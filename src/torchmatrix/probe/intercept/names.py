"""Names for the program's modules and tensors that are the same on every release."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections import Counter
from typing import Any, Iterable, Iterator

import torch

from torchmatrix.probe.intercept.tensors import describe, unseen


class Names:
    """`head.weight` in the first model with that name; `teacher.head.weight` in the next."""

    def __init__(self) -> None:
        self.optimisers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._retained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._serials = itertools.count()
        self._prefixes: dict[int, str] = {}
        self._taken: set[str] = set()
        self._models: Counter[str] = Counter()
        self._by_id: dict[int, str] = {}  # as of the last scan; ids, so that nothing is kept alive

    def add(self, made: Any) -> None:
        known = self._modules if isinstance(made, torch.nn.Module) else self.optimisers
        known[next(self._serials)] = made
        self._by_id.pop(id(made), None)  # it may have the id of one that is gone

    def retain(self, tensor: Any) -> None:
        self._retained[next(self._serials)] = tensor

    def optimised(self) -> list[Any]:
        return [p for made in list(self.optimisers.values()) for p in parameters_of(made)]

    def of_leaves(self, leaves: list[Any]) -> dict[str, Any]:
        """Those that backward gives a `.grad`, by name. Their order in the graph varies."""
        wanted = set(map(id, leaves))
        with unseen():
            loose = [leaf for leaf in leaves if not isinstance(leaf, torch.nn.Parameter)]
            loose.sort(key=lambda leaf: describe(leaf)[0]["tensor"] or "")
        named = {name: t for name, t in self.scan(loose + leaves).items() if id(t) in wanted}
        retained = enumerate(self._retained.values(), start=1)
        return {**named, **{f"retained tensor {number}": t for number, t in retained}}

    def meet(self, parameters: list[Any]) -> None:
        """Name them now. Names depend on when they are given, so both builds must do this alike."""
        if not self._by_id.keys() >= set(map(id, parameters)):
            self.scan()

    def of_parameter(self, tensor: Any) -> str | None:
        return self._by_id.get(id(tensor)) if tensor.is_leaf and tensor.requires_grad else None

    def of_tensor(self, identity: int | None) -> str | None:
        return self._by_id.get(identity or 0)

    def of_module(self, module: Any) -> str:
        if id(module) not in self._by_id:
            self.scan()
        return self._by_id.get(id(module), type(module).__name__)

    def scan(self, leaves: Iterable[Any] = ()) -> dict[str, Any]:
        """Every parameter, and these other leaves of a graph, by name."""
        names: dict[int, str] = {}
        tensors: dict[str, Any] = {}
        for serial, model in self._outermost_modules():
            parts = list(_parts(model))
            prefix = self._prefix(serial, model, [n for n, p in parts if torch.is_tensor(p)])
            names[id(model)] = prefix.rstrip(".") or type(model).__name__
            for name, part in parts:
                if id(part) not in names:
                    names[id(part)] = prefix + name
                    if torch.is_tensor(part):
                        tensors[prefix + name] = part
        loose = {id(t): t for t in [*self.optimised(), *leaves] if id(t) not in names}
        for identity, tensor in loose.items():
            name = _variable_for(tensor) or f"tensor{list(tensor.shape)}"
            numbered = itertools.chain([name], (f"{name}#{n}" for n in itertools.count(2)))
            names[identity] = next(option for option in numbered if option not in tensors)
            tensors[names[identity]] = tensor
        self._by_id = names
        return tensors

    def _outermost_modules(self) -> list[tuple[int, Any]]:
        modules = {id(m): (serial, m) for serial, m in list(self._modules.items())}
        inner = {id(c) for _, m in modules.values() for c in vars(m).get("_modules", {}).values()}
        return [entry for identity, entry in modules.items() if identity not in inner]

    def _prefix(self, serial: int, model: Any, parameters: list[str]) -> str:
        if parameters and serial not in self._prefixes:
            kind = type(model).__name__
            self._models[kind] += 1
            options = ["", f"{_variable_for(model) or kind}.", f"{kind}#{self._models[kind]}."]
            if _variable_for(model) and not vars(model).get("_modules"):  # `weight` says too little
                del options[0]
            free = (o for o in options if self._taken.isdisjoint(o + name for name in parameters))
            prefix = self._prefixes[serial] = next(free, options[-1])
            self._taken.update(prefix + name for name in parameters)
        return self._prefixes.get(serial, "")


def parameters_of(owner: Any) -> list[Any]:
    """Of a module or an optimiser, without calling a method that the program may have replaced."""
    if isinstance(owner, torch.nn.Module):
        return [part for _, part in _parts(owner) if torch.is_tensor(part)]
    return [p for group in getattr(owner, "param_groups", ()) for p in group["params"]]


def name_within(module: Any, tensor: Any) -> str | None:
    named = itertools.chain(_parts(module), torch.nn.Module.named_buffers(module))
    return next((name for name, part in named if part is tensor), None)


def leaves_of(roots: Iterable[Any]) -> Iterator[Any]:
    """The tensors that a backward from `roots` can give a `.grad`."""
    pending, seen = [root.grad_fn for root in roots], set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if type(node).__name__ == "AccumulateGrad":
                yield node.variable
            pending += [following for following, _ in reversed(node.next_functions)]


def _variable_for(thing: Any) -> str | None:
    """A global of the script. Locals are left alone, since reading them can keep them alive."""
    variables = list(vars(sys.modules["__main__"]).items())
    return next((name for name, value in variables if value is thing), None)


def _parts(module: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    for name, parameter in vars(module).get("_parameters", {}).items():
        if parameter is not None:
            yield path + name, parameter
    for name, child in vars(module).get("_modules", {}).items():
        if child is not None and id(child) not in above:
            yield path + name, child
            inner = path if name == "_orig_mod" else f"{path}{name}."  # torch.compile's wrapper
            yield from _parts(child, inner, (*above, id(module)))
