"""The overloads of functions written in C++.

torch's argument parser is built from texts such as `add(Tensor input, Tensor other, *, Scalar
alpha=1)`, which stand in its library. They do not say whose they are: `add` is a function and a
method, and the linker keeps `sin(...)` only as the end of `asin(...)`. So each function is called
wrongly, and the parser's complaint picks out its own.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

_TEXT = re.compile(rb"\(([\x20-\x7e]*)\)(\|deprecated|\|hidden)?\0")
_PARAMETER = re.compile(r"\*|([\w:?*<>\[\]]+) (\w+)(=.+)?")
_TOO_MANY = [None] * 40
_CUT_AT = 1023  # up to 2.8 a complaint ends there, even if overloads are left


class _Overload(NamedTuple):
    parameters: tuple[str, ...]
    is_hidden: bool  # it is accepted, and left out of the parser's complaints
    takes_sizes: bool  # as `zeros(2, 3)` does

    @property
    def names(self) -> list[str]:
        return [parameter.partition("=")[0] for parameter in self.parameters]

    @property
    def places(self) -> int:
        return [*self.parameters, "*"].index("*")

    @property
    def text(self) -> str:
        return " ".join(self.parameters)


@functools.lru_cache(maxsize=None)
def overloads_by_name() -> dict[str, set[_Overload]]:
    """Under every ending of the name in the text."""
    found: dict[str, set[_Overload]] = {}
    for library in sorted(Path(torch.__file__).with_name("lib").glob("*torch_python.*")):
        content = library.read_bytes()
        for match in _TEXT.finditer(content):
            before = content[max(match.start() - 80, 0) : match.start()]
            name = re.split(rb"\W", before)[-1].decode()
            overload = _parsed(match[1].decode(), bool(match[2]))
            for start in range(len(name) if overload else 0):
                assert overload
                found.setdefault(name[start:], set()).add(overload)
    return found


def _parsed(text: str, is_hidden: bool) -> _Overload | None:
    matches = [_PARAMETER.fullmatch(part) for part in text.split(", ") if part]
    parts = [match for match in matches if match]
    if len(parts) < len(matches):
        return None
    parameters = tuple(p[2] + (p[3] or "").replace(" ", "") if p[2] else "*" for p in parts)
    is_alone = parameters[1:2] in ((), ("*",))
    takes_sizes = bool(parts and is_alone and re.search(r"Int(ArrayRef|List)", parts[0][1] or ""))
    return _Overload(parameters, is_hidden, takes_sizes)


def native_signatures(function: Any) -> list[str] | None:
    """It is called, so this belongs in a child process. A method must be bound."""
    candidates = overloads_by_name().get(function.__name__, set())
    complaint = _complaint(function, _TOO_MANY)
    if "takes no arguments" in complaint:
        return [""]
    if "expected one of" in complaint:
        listed = [_names_in(line) for line in re.findall(r"(?m)^ \* \((.*)\)$", complaint)]
        own = [one for one in candidates if not one.is_hidden and one.names in listed]
        if any(names not in [one.names for one in own] for names in listed):
            return None
        if len(complaint) == _CUT_AT:
            own += _akin(own, candidates)
    else:
        own = _only_overload(function, complaint, candidates)
    if not own:
        return None
    has_input = any("input" in one.names for one in own)
    own += [one for one in candidates if one.is_hidden and ("input" in one.names) == has_input]
    spread = (f"*{' '.join([o.names[0], *o.parameters[2:]])}" for o in own if o.takes_sizes)
    return [*sorted({one.text for one in own}), *sorted(set(spread))]


def _akin(own: list[_Overload], candidates: set[_Overload]) -> list[_Overload]:
    """Those that share a parameter, and like them belong to a function or to a method."""
    names = {name for one in own for name in one.names} - {"*"}
    return [
        one
        for one in candidates
        if not one.is_hidden
        and names.intersection(one.names)
        and ("input" in one.names) == ("input" in names)
    ]


def _only_overload(function: Any, complaint: str, candidates: set[_Overload]) -> list[_Overload]:
    """Those with as many places, and the same required names. More than one can remain."""
    visible = [one for one in candidates if not one.is_hidden]
    if "but expected (" in complaint:
        names = _names_in(complaint.rpartition("but expected (")[2].rstrip(")\n"))
        return [one for one in visible if one.names == names]
    places = re.search(r"takes (?:from \d+ to )?(\d+) positional", complaint)
    if places:
        visible = [one for one in visible if one.places == int(places[1])]
    else:
        visible = [one for one in visible if one.takes_sizes]
    needed = re.findall(r'"(\w+)"', _complaint(function, [])) if visible else []
    return [
        one
        for one in visible
        if [name for name in one.parameters if name.isidentifier()] == needed
        and ("out" not in one.names or not isinstance(function.__self__, torch.Tensor))
    ]


def _names_in(listed: str) -> list[str]:
    parts = re.sub(r"\[[^\]]*\]|\([^)]*\)", "", listed).split(", ")
    return [part.partition("=")[0].split()[-1] for part in parts if part]


def _complaint(function: Any, arguments: list[None]) -> str:
    try:
        function(*arguments)
    except TypeError as error:
        return str(error)
    except Exception:
        pass
    return ""
