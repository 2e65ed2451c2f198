"""Which function a hook or another callable is, and whether it is running."""

from __future__ import annotations

import functools
import inspect
import sys
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, Iterator

import torch


def code_of(function: Any) -> CodeType | None:
    """Also of a method, a partial, a module's `forward`, and a hook that torch has wrapped."""
    plain, _ = _unwrapped(function)
    return plain.__code__ if plain else None


def with_closure(function: Any) -> list[Any]:
    """It and the functions in its closure, to which a wrapper leaves the work."""
    plain, _ = _unwrapped(function)
    inner = _closure_of(plain) if plain else ()
    return [function, *(part for part in inner if isinstance(part, FunctionType))]


def parameter_of(function: Any, position: int) -> str | None:
    """The name under which the argument at this position arrives, which may be that of `*args`."""
    plain, bound = _unwrapped(function)
    if plain is None:
        return None
    code = plain.__code__
    if position + bound < code.co_argcount:
        return code.co_varnames[position + bound]
    has_rest = code.co_flags & inspect.CO_VARARGS
    return code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if has_rest else None


def is_running(function: Any) -> bool:
    code = code_of(function)
    return any(frame.f_code is code for frame in _stack())


def is_inside(module: str, *functions: str) -> bool:
    """Whether one of these functions of a module of torch's is under way."""
    return any(
        frame.f_code.co_name in functions and frame.f_globals.get("__name__") == module
        for frame in _stack()
    )


def _unwrapped(function: Any) -> tuple[FunctionType | None, int]:
    """The plain function behind it, and how many of its first arguments are already bound."""
    if isinstance(function, FunctionType):
        inner = inspect.unwrap(function)
        return (inner if isinstance(inner, FunctionType) else function), 0
    if isinstance(function, functools.partial):
        inner, bound = function.func, len(function.args)
    elif isinstance(function, MethodType):
        inner, bound = function.__func__, 1
    elif isinstance(function, torch.nn.Module):
        inner, bound = type(function).forward, 1
    elif type(function).__name__ == "_WrappedHook":
        inner, bound = function.hook, int(function.with_module)
    elif callable(function) and isinstance(type(function).__call__, FunctionType):
        inner, bound = type(function).__call__, 1
    else:
        return None, 0
    plain, also_bound = _unwrapped(inner)
    return plain, bound + also_bound


def _closure_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back
