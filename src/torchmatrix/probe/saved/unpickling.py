"""What this build asks of a saved file, beyond the names in it."""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import io
import pickle
import pickletools
import sys
from pathlib import Path
from typing import Any, Iterator

import torch

# How a layer uses an attribute when it is called, the weakest first.
SOMETIMES, ALWAYS, ASKS = "sometimes", "always", "asks"
_BRANCHES = {
    **dict.fromkeys([ast.If, ast.IfExp, ast.While], "test"),
    **{ast.For: "iter", ast.Try: "", ast.Lambda: "", ast.Assert: "test"},
}


def unpickling_facts() -> dict[str, Any]:
    """`opcodes` are those that `weights_only=True` reads, and `fills_any` whether it puts items
    into any container. `needs` has, for each layer, the attributes that unpickling does not supply.
    """
    layers = {f"{kind.__module__}.{kind.__name__}": kind for kind in _family(torch.nn.Module)}
    needs = {name: _needs(kind) for name, kind in sorted(layers.items())}
    facts: dict[str, Any] = {"needs": {name: own for name, own in needs.items() if own}}
    if "torch._weights_only_unpickler" in sys.modules:
        facts["opcodes"] = sorted(one.name for one in pickletools.opcodes if _is_read(one.code))
        facts["fills_any"] = _fills_any_mapping()
    return facts


def _is_read(opcode: str) -> bool:
    """One that it knows fails for its missing operands, with another error."""
    try:
        torch._weights_only_unpickler.load(io.BytesIO(opcode.encode("latin-1")))
    except Exception as error:
        return "Unsupported operand" not in str(error)
    return True


def _fills_any_mapping() -> bool:
    allowing = getattr(torch.serialization, "safe_globals", None)
    data = pickle.dumps(collections.defaultdict(None, {"a": 1, "b": 2}), protocol=2)
    if allowing is None:
        return True
    try:
        with allowing([collections.defaultdict]):
            torch._weights_only_unpickler.load(io.BytesIO(data))
    except (pickle.UnpicklingError, RuntimeError):
        return False
    return True


def _family(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for kind in subclasses:
        if kind.__module__.startswith("torch.nn.modules."):
            yield kind
            yield from _family(kind)


def _needs(kind: type) -> dict[str, str]:
    supplied = {
        getattr(node, "attr", None) or getattr(node, "value", None)
        for base in kind.__mro__
        for node in ast.walk(_method(base, "__setstate__") or ast.Pass())
        if isinstance(node, ast.Constant) or isinstance(getattr(node, "ctx", None), ast.Store)
    }
    uses: dict[str, str] = {}
    for name, how in _uses(kind, "forward", ALWAYS, set()):
        if name not in supplied and not hasattr(kind, name):
            uses[name] = max(how, uses.get(name, how), key=(SOMETIMES, ALWAYS, ASKS).index)
    return dict(sorted(uses.items()))


def _uses(kind: type, method: str, how: str, seen: set[Any]) -> Iterator[tuple[str, str]]:
    """Each attribute of `self` that a method reads, or that the methods read which it calls."""
    function = next(filter(None, (_method(base, method) for base in kind.__mro__)), None)
    if function is None or (method, how) in seen:
        return
    seen.add((method, how))
    for node, is_sure in _nodes(function, how == ALWAYS):
        if isinstance(node, ast.Attribute) and _is_self(node.value):
            if isinstance(node.ctx, ast.Load):
                yield node.attr, ALWAYS if is_sure else SOMETIMES
                yield from _uses(kind, node.attr, ALWAYS if is_sure else SOMETIMES, seen)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("hasattr", "getattr"):
            asked = node.args[1:2] if _is_self(node.args[0]) else []
            yield from ((str(one.value), ASKS) for one in asked if isinstance(one, ast.Constant))


def _nodes(node: ast.AST, is_sure: bool) -> Iterator[tuple[ast.AST, bool]]:
    """With whether each runs in every call. What follows an early `return` may not."""
    yield node, is_sure
    for field, value in ast.iter_fields(node):
        runs = is_sure and _BRANCHES.get(type(node), field) == field
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _nodes(child, runs)
                may_return = any(isinstance(one, ast.Return) for one in ast.walk(child))
                runs = runs and not (may_return or isinstance(node, ast.BoolOp))


def _is_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def _method(kind: type, name: str) -> ast.AST | None:
    return _methods_in(kind.__module__).get((kind.__name__, name))


@functools.lru_cache(maxsize=None)
def _methods_in(module: str) -> dict[tuple[str, str], ast.AST]:
    if not module.startswith("torch.nn."):
        return {}
    tree = ast.parse(Path(inspect.getfile(sys.modules[module])).read_bytes())
    return {
        (kind.name, function.name): function
        for kind in tree.body
        if isinstance(kind, ast.ClassDef)
        for function in kind.body
        if isinstance(function, ast.FunctionDef)
    }
