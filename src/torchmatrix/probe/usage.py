"""Note which of the user's lines run, and which modules the program asks for."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, Callable

from torchmatrix.probe.journal import Journal, Places

USAGE = "usage"  # a journal


def note_usage(journal: Journal, places: Places) -> None:
    tracers: dict[str, Callable[..., Any] | None] = {}

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        file = frame.f_code.co_filename
        if file not in tracers:
            is_own = places.is_own(file)
            tracers[file] = _tracer_of(places.path_of(file), journal) if is_own else None
        return tracers[file]

    sys.meta_path.insert(0, _Imports(journal))
    threading.settrace(on_call)
    sys.settrace(on_call)


def _tracer_of(file: str, journal: Journal) -> Callable[..., Any]:
    seen: set[int] = set()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_lineno not in seen and event == "line":
            seen.add(frame.f_lineno)
            journal.write({"file": file, "line": frame.f_lineno})
        return on_line

    return on_line


class _Imports:
    """A finder that finds nothing."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: set[str] = set()

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if "." not in name and name not in self._seen:
            self._seen.add(name)
            self._journal.write({"module": name})
