"""The names that a module serves through `__getattr__`, which `vars` does not show."""

from __future__ import annotations

import contextlib
import inspect
from types import CodeType, ModuleType
from typing import Any, Callable, Iterator

_NO_SUCH_NAME = "no_release_has_this_name"


def fallback_of(module: Any) -> Callable[[str], Any] | None:
    own = vars(module).get("__getattr__")
    return own or (module.__getattr__ if hasattr(type(module), "__getattr__") else None)


def serves_any_name(fallback: Callable[[str], Any]) -> bool:
    try:
        fallback(_NO_SUCH_NAME)
    except Exception:
        return False
    return True


def candidates(module: Any, fallback: Callable[[str], Any]) -> list[str]:
    """Every name that the fallback can know of: from its code, and from what that refers to."""
    sources: list[Any] = [module]
    function = getattr(fallback, "__func__", fallback)
    if inspect.isfunction(function):
        own = {**function.__globals__, **vars(module)}
        sources += [function.__code__, *(own[n] for n in function.__code__.co_names if n in own)]
        sources += [cell.cell_contents for cell in function.__closure__ or ()]
    return sorted({name for one in sources for name in _names_in(one) if name.isidentifier()})


def _names_in(source: Any) -> Iterator[str]:
    if isinstance(source, str):
        yield source
    elif isinstance(source, CodeType):
        yield from _names_in(source.co_consts)
    elif isinstance(source, (dict, list, tuple, set, frozenset)):
        for item in source:
            if isinstance(item, (str, tuple, frozenset)):
                yield from _names_in(item)
    elif isinstance(source, ModuleType) or not callable(source):
        with contextlib.suppress(Exception):
            yield from dir(source)
