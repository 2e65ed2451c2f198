"""The names that a module serves through `__getattr__`, which `vars` does not show."""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any, Callable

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


def file_of(module: Any) -> str:
    """A module that has put an object in its own place keeps the original as `m`."""
    original = vars(module).get("m") if fallback_of(module) else None
    return str(vars(original or module).get("__file__") or "")


def candidates(module: Any, fallback: Callable[[str], Any]) -> list[str]:
    """Every name that the fallback can know of: the words in its file, and what it can reach."""
    sources: list[Any] = [module, *vars(module).values()]
    function = getattr(fallback, "__func__", fallback)
    if inspect.isfunction(function):
        sources += [function.__globals__.get(name) for name in function.__code__.co_names]
        sources += [function.__code__.co_consts, *function.__code__.co_consts]
        sources += [cell.cell_contents for cell in function.__closure__ or ()]
    text = Path(file_of(module)).read_text("utf-8") if file_of(module).endswith(".py") else ""
    sources += [re.findall(r"\w+", text), *map(sys.modules.get, re.findall(r"torch[\w.]+", text))]
    unique = {id(source): source for source in sources}.values()
    return sorted({name for one in unique for name in _names_in(one) if name.isidentifier()})


def _names_in(source: Any) -> list[str]:
    if issubclass(type(source), (dict, list, tuple, set, frozenset)):
        return [item for item in source if type(item) is str]
    with contextlib.suppress(Exception):
        return [] if callable(source) else dir(source)
    return []
