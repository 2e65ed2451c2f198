"""Wrappers that pass for what they wrap."""

from __future__ import annotations

import operator
import sys
from types import ClassMethodDescriptorType, FunctionType, MethodType, ModuleType
from typing import Any, Callable

_OWN = frozenset(["__call__", "__get__", "__deepcopy__", "__reduce_ex__"])
_NO_OBJECT = (ModuleType, type, type(None))  # what a plain function in C++ has as `__self__`
being_pickled: list[Any] = []  # the stand-in that pickle is about to look up by its name


class Disguised:
    """It has the attributes, the class, the hash and the text of the original.

    So each route of `inspect` finds the original's signature, code and defaults.
    """

    __slots__ = ("__call__", "__weakref__", "_original")
    __call__: Callable[..., Any]

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        _set_original(self, original)
        _set_call(self, call)  # as a slot, it adds no frame

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        return getattr(inside(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(inside(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(inside(self), name)

    def __eq__(self, other: object) -> bool:
        return bool(inside(self) == (inside(other) if type(other) is type(self) else other))

    def __hash__(self) -> int:
        return hash(inside(self))

    def __repr__(self) -> str:
        return repr(inside(self))


inside, _set_original = vars(Disguised)["_original"].__get__, vars(Disguised)["_original"].__set__
_set_call = vars(Disguised)["__call__"].__set__


class StandIn(Disguised):
    """For a function of torch's that a class does not bind, as one in C++."""

    __slots__ = ()

    def __copy__(self) -> StandIn:
        return self

    def __deepcopy__(self, memo: object) -> StandIn:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By its name, which loads without us too."""
        original = inside(self)
        home = getattr(sys.modules.get(getattr(original, "__module__", "")), "__dict__", {})
        is_function = type(original) is FunctionType
        name = original.__qualname__ if is_function else original.__name__
        is_bound = not isinstance(getattr(original, "__self__", None), _NO_OBJECT)
        if home.get(name) is original and not is_bound:
            being_pickled[:] = [self]
            return name
        if not is_function:
            return original.__reduce_ex__(protocol)
        kind, _, attribute = name.rpartition(".")
        is_there = getattr(home.get(kind), attribute, None) is self
        return name if is_there else (operator.getitem, ([original], 0))


class BindingStandIn(StandIn):
    """For one that becomes a method."""

    __slots__ = ()

    def __get__(self, thing: Any, kind: Any = None) -> Any:
        original = inside(self)
        owner = kind if type(original) is ClassMethodDescriptorType else thing
        if owner is None:
            return self
        if type(original) is FunctionType:
            return MethodType(self, owner)
        return StandIn(original.__get__(thing, kind), MethodType(self.__call__, owner))


def stand_in_for(original: Any, call: Callable[..., Any]) -> StandIn:
    return (BindingStandIn if hasattr(type(original), "__get__") else StandIn)(original, call)


def original_of(value: Any) -> Any:
    return inside(value) if issubclass(type(value), StandIn) else value
