"""List the names in modules and classes."""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

import torch

from torchmatrix.probe.apis import lazy_names, rows, syntax
from torchmatrix.probe.apis.modules import is_internal, is_listed, is_ours
from torchmatrix.probe.apis.notices import is_deprecation, notice
from torchmatrix.probe.apis.parameters import signatures_of
from torchmatrix.probe.apis.rows import BOOKKEEPING, Row


def type_name(value: Any) -> str:
    return _declared_name(type(value))


def _declared_name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_a(value: Any, *kinds: type) -> bool:
    """`isinstance` reads `__class__`, at which deprecated objects warn and lazy ones load."""
    return issubclass(type(value), kinds)


def _is_function(value: Any) -> bool:
    return type(value).__name__ in (
        "function",
        "method",
        "builtin_function_or_method",
        "method_descriptor",
        "wrapper_descriptor",
        "instancemethod",
        "_lru_cache_wrapper",
    )


class Names:
    """The rows so far, and the objects behind them. What was listed first stays."""

    def __init__(self) -> None:
        self.listing: dict[str, Row] = {}
        self.callables: dict[str, Any] = {}
        self.classes: dict[str, type] = {}
        self._homes: dict[int, str] = {}
        self._values: list[Any] = []  # so that no id is used twice

    def add_variables(self, name: str, module: Any) -> None:
        for attribute, value in sorted(vars(module).copy().items()):
            self._add(name, attribute, value)

    def add_module(self, name: str, module: Any) -> None:
        self.add_variables(name, module)
        for attribute in sorted(set(dir(type(module))) - set(dir(ModuleType))):
            self._add_read(name, attribute, functools.partial(getattr, module))
        fallback = lazy_names.fallback_of(module)
        is_open = bool(fallback and lazy_names.serves_any_name(fallback))
        if fallback and not is_open:
            for attribute in lazy_names.candidates(module, fallback):
                self._add_read(name, attribute, fallback)
        self.listing[f"{name}:"] = Row(rows.MODULE).with_facts(open=is_open)
        for attribute in _bound_elsewhere(name, module) - BOOKKEEPING:
            self.listing.setdefault(f"{name}:{attribute}", Row(rows.ELSEWHERE))

    def _add_read(self, scope: str, name: str, read: Callable[[str], Any]) -> None:
        key = f"{scope}:{name}"
        if key in self.listing or name in BOOKKEEPING:
            return
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                value = read(name)
            except AttributeError:
                return
            except Exception:  # it needs a device or a package
                self.listing[key] = Row(rows.ELSEWHERE)
                return
        self._add(scope, name, value)
        for warning in (one.message for one in caught):
            if isinstance(warning, Warning) and is_deprecation(warning) and name in str(warning):
                self.listing[key] = self.listing[key].with_facts(warns=notice("read", warning))

    def _add(self, scope: str, name: str, value: Any) -> None:
        key = f"{scope}:{name}"
        if key not in self.listing and name.isidentifier() and name not in BOOKKEEPING:
            self.listing[key] = self._row(key, value)

    def _row(self, key: str, value: Any) -> Row:
        if _is_a(value, ModuleType):
            name = key.replace(":", ".")
            is_child = (
                sys.modules.get(name) is value and vars(value).get("__name__") not in sys.modules
            )
            return Row(rows.MODULE, name if is_child else str(vars(value).get("__name__", name)))
        if _is_a(value, type):
            is_shown = is_ours(value.__module__) and not is_internal(key.replace(":", "."))
            return Row(rows.CLASS, self._class(value, key) if is_shown else _declared_name(value))
        if _is_function(value):
            return self._function(key, value)
        return Row(rows.VALUE, "" if type(value).__module__ == "typing" else type_name(value))

    def _function(self, key: str, function: Any) -> Row:
        module = getattr(function, "__module__", None)
        if is_internal(key.replace(":", ".")) or (module and not is_ours(module)):
            return Row(rows.FUNCTION)
        if id(function) not in self._homes:
            name = getattr(function, "__name__", "")
            module = module or "torch"
            is_there = (
                is_listed(module) and not is_internal(module) and _holds(module, name, function)
            )
            home = self._homes[id(function)] = f"{module}:{name}" if is_there else key
            self._values.append(function)
            self.callables[home] = function
            self.listing[home] = Row(rows.FUNCTION, "", signatures_of(function))
        home = self._homes[id(function)]
        return self.listing[key] if home == key else Row(rows.FUNCTION, home)

    def _class(self, kind: type, key: str = "") -> str:
        """Its scope: where it says that it is defined, or else where it was first met."""
        if id(kind) in self._homes:
            return self._homes[id(kind)]
        is_there = _holds(kind.__module__, kind.__qualname__, kind)
        scope = _declared_name(kind) if is_there or not key else key.replace(":", ".")
        while scope in self.classes or scope in sys.modules:
            scope += "'"
        self._homes[id(kind)], self.classes[scope] = scope, kind
        metaclass = type(kind)
        # Each of the many classes such as `torch.FloatTensor` has a copy of a tensor's methods.
        is_copy = metaclass.__name__ == "tensortype"
        self.listing[f"{scope}:"] = Row(rows.CLASS).with_facts(
            open=is_copy,
            bases=[self._class(base) for base in kind.__mro__[1:-1]],
            metaclass=metaclass not in (type, kind) and self._class(metaclass),
        )
        if is_ours(kind.__module__):
            self.callables[f"{scope}:"] = kind
        for name, member in () if is_copy else vars(kind).copy().items():
            if isinstance(name, str) and name.isidentifier() and name not in BOOKKEEPING:
                row = self._member(f"{scope}:{name}", member, is_ours(kind.__module__))
                self.listing[f"{scope}:{name}"] = row
        return scope

    def add_roots(self) -> None:
        self._class(object)
        self._class(type)

    def _member(self, key: str, member: Any, is_torchs: bool) -> Row:
        if _is_a(member, staticmethod, classmethod):
            kind = rows.STATIC_METHOD if _is_a(member, staticmethod) else rows.CLASS_METHOD
            member = member.__func__
        elif _is_function(member):
            kind = rows.FUNCTION
        elif _is_a(member, property):
            if is_torchs and inspect.isfunction(member.fget):
                self.callables[key] = member.fget
            return Row(rows.PROPERTY).with_facts(read_only=member.fset is None)
        elif hasattr(type(member), "__get__") and not callable(member):
            return Row(rows.PROPERTY)
        else:
            return self._row(key, member)
        if not is_torchs:
            return Row(kind)
        self.callables[key] = member
        is_method = kind != rows.STATIC_METHOD or key.endswith(":__new__")
        is_python = inspect.isfunction(inspect.unwrap(member))
        return Row(kind, "", signatures_of(member, is_method=is_method) if is_python else ())


def _holds(module: str, path: str, value: Any) -> bool:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is value


def _bound_elsewhere(name: str, module: Any) -> set[str]:
    if name == "torch._C" or name.startswith("torch._C."):
        stem = name.split(".")[2:] or ["__init__"]
        return syntax.declared_for_other_systems(Path(torch.__path__[0], "_C", f"{stem[0]}.pyi"))
    return syntax.bound_under_conditions(lazy_names.file_of(module))
