"""What the program's source says around a call, where running it shows too little."""

from __future__ import annotations

import dis
import functools
import linecache
import re
from types import CodeType

from torchmatrix.probe.check.calls import Call, Place


def calling_file(call: Call) -> str:
    """The text of the file that made the call."""
    return "".join(linecache.getlines(call.caller.f_code.co_filename))


def calling_scope(call: Call) -> dict[int, str]:
    """The lines of the function that made the call, or of its whole file, by their numbers."""
    return _scope(call.caller.f_code)


def has_fallback(call: Call, name: str) -> bool:
    """Whether the line is guarded, or its function or that one's caller asks for `name`."""
    frames = filter(None, [call.caller, call.caller.f_back])
    return call.is_guarded or any(_quotes(frame.f_code, name) for frame in frames)


def place_of_line(call: Call, number: int) -> Place | None:
    """Another line of the calling file, if that file is the user's."""
    at = call.reader._places.of(call.caller.f_code.co_filename, number)
    return Place(at, None, call.name) if at else None


def is_class_test(call: Call, name: str, *, unless: str) -> bool:
    """Whether the class that is read or imported here goes into `isinstance`, without `unless`."""
    if re.match(r"\s*from\s", call.source):
        lines, testing = calling_file(call).splitlines(), r"\bis(instance|subclass)\(.*"
    else:  # a tuple of classes is there to be tested against
        lines, testing = [call.source], r"(\bis(instance|subclass)\(|\w = \().*"
    tests = (re.search(rf"{testing}\b{name}\b(?!\s*[(.]).*", line) for line in lines)
    return any(test and not re.search(rf"\b{unless}\b", test[0]) for test in tests)


@functools.lru_cache(maxsize=256)
def _scope(code: CodeType) -> dict[int, str]:
    lines = dict(enumerate(linecache.getlines(code.co_filename), 1))
    if code.co_name == "<module>":
        return lines
    last = max(line or 0 for _, line in dis.findlinestarts(code))
    return {number: text for number, text in lines.items() if code.co_firstlineno <= number <= last}


@functools.lru_cache(maxsize=256)
def _quotes(code: CodeType, name: str) -> bool:
    asking = rf"attr\(.*[\"']{name}[\"']|[\"']{name}[\"'] in "
    return any(re.search(asking, line) for line in _scope(code).values())
