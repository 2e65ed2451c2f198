"""The parameters of functions written in Python."""

from __future__ import annotations

import enum
import inspect
import re
from typing import Any

_STARS = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
_LONGEST_DEFAULT = 40


def signatures_of(function: Any, *, is_method: bool = False) -> list[str]:
    """Its one signature, or none if it does not tell. `*` stands before those needing a keyword."""
    try:
        # A wrapper that names its own parameters decides what is accepted.
        inner = inspect.unwrap(function, stop=_names_all_parameters)
        parameters = list(inspect.signature(inner, follow_wrapped=False).parameters.values())
    except Exception:
        return []
    if is_method and parameters and parameters[0].kind.name not in _STARS:
        del parameters[0]
    texts: list[str] = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(x[0] == "*" for x in texts):
            texts.append("*")
        default = "" if parameter.default is parameter.empty else _default_text(parameter.default)
        texts.append(_STARS.get(parameter.kind.name, "") + parameter.name + default)
    return [" ".join(texts)]


def _names_all_parameters(function: Any) -> bool:
    passes_on = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return inspect.isfunction(function) and not function.__code__.co_flags & passes_on


def _default_text(default: Any) -> str:
    if isinstance(default, enum.Enum):
        return f"={type(default).__name__}.{default.name}"
    if callable(default) or isinstance(default, (set, frozenset)):
        return "=..."
    if isinstance(default, float) and default.is_integer() and abs(default) < 1e15:
        default = int(default)
    text = repr(default)
    if "<required" in text:  # the `lr` of old optimisers
        return ""
    text = text.replace(" ", r"\x20" if isinstance(default, str) else "")
    return (
        "=..." if len(text) > _LONGEST_DEFAULT or re.search(r"^<|0x|\s|/.+/", text) else f"={text}"
    )
