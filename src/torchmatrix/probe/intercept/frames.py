"""Whose code a frame runs."""

from __future__ import annotations

import functools
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterator

PROGRAM, TORCH, OURS, PYTHON = "program", "torch", "ours", "python"
_OWNERS = {
    **dict.fromkeys(["torch", "functorch", "torchgen"], TORCH),
    "torchmatrix": OURS,
    # These only pass on what somebody else asks of them.
    **dict.fromkeys(["contextlib", "copy", "functools", "inspect", "pickle", "typing"], PYTHON),
    **dict.fromkeys(["importlib", "_frozen_importlib", "runpy"], PYTHON),
    **dict.fromkeys(["threading", "multiprocessing"], PYTHON),
}
# The parts of torch that only call its functions. The others also look them up in tables.
_CALLING = tuple(
    f"torch.{part}"
    for part in (
        *("nn.", "optim.", "distributions.", "amp.", "cuda.amp.", "utils.data."),
        *("functional", "_tensor", "tensor", "utils.checkpoint", "autograd.functional"),
    )
)
# These keep a function, or compare it with another.
_KEEPING = {"<module>", "__init__", "__setstate__", "_get_activation_fn"}
_OVERRIDES = {"__torch_function__", "__torch_dispatch__"}


_CALL = (lambda function, arguments, keywords: function(*arguments, **keywords)).__code__
_callers: dict[tuple[int, int], tuple[Any, CodeType]] = {}


class _Borrowed(str):
    """The name of the program's module, on a frame of ours."""

    __hash__, __eq__ = object.__hash__, lambda self, other: self is other


def as_if_from(frame: FrameType) -> Any:
    """A function that makes a call under this frame's file, line and module.

    A warning then names the program's line, and meets the program's filters.
    """
    code = frame.f_code
    key = id(code), frame.f_lasti
    if key not in _callers:  # with the code, so that no other gets its id
        own = _CALL.replace(co_filename=code.co_filename, co_firstlineno=frame.f_lineno or 1)
        names = {"__name__": _Borrowed(module_of(frame)), "__builtins__": frame.f_builtins}
        _callers[key] = FunctionType(own, names), code
    return _callers[key][0]


@functools.lru_cache(maxsize=None)
def owner_of_module(name: str | None) -> str:
    """A library counts as the program."""
    if isinstance(name, _Borrowed):
        return OURS
    return _OWNERS.get(str(name).partition(".")[0], PROGRAM)


def is_torchs(module_name: str | None) -> bool:
    return owner_of_module(module_name) is TORCH


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def whose(frame: FrameType) -> str:
    return owner_of_module(frame.f_globals.get("__name__"))


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def programs_frames(frame: FrameType | None) -> Iterator[FrameType]:
    return (one for one in outwards(frame) if whose(one) is PROGRAM)


def takes_stand_ins(frame: FrameType, inside_torch: bool) -> bool:
    """Whether its code may be given a stand-in: the program's, and if wanted some of torch's."""
    asker = _asker(frame.f_globals.get("__name__"), frame.f_code.co_name)
    if asker is PYTHON and frame.f_back:
        return takes_stand_ins(frame.f_back, inside_torch)
    return asker is PROGRAM or (inside_torch and asker is TORCH)


@functools.lru_cache(maxsize=None)
def _asker(module: str | None, function: str) -> str | None:
    owner = owner_of_module(module)
    if function in _OVERRIDES or module == "pickle":  # they compare it with one that torch gave
        return None
    is_keeping = function in _KEEPING or not str(module).startswith(_CALLING)
    return None if owner is TORCH and is_keeping else owner
