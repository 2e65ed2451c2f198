"""The path of each recorded step through the user's own files, as a list of moves."""

from __future__ import annotations

import inspect
import os
import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any, Callable

from torchmatrix.probe.intercept.frames import outwards
from torchmatrix.probe.intercept.stand_ins import Disguised
from torchmatrix.probe.journal import Journal, Places
from torchmatrix.probe.trace.moves import MOST_REPEATS, Move

_MOST_EVENTS = 2 * 10**6  # about a second
_MOST_WRITTEN = 60_000  # moves, which leaves most of the journal to the calls
_EXPRESSIONS = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
# Under a tracer, Python 3.10 and older copy a function's variables into `locals()` at each line.
_COPIES_VARIABLES = sys.version_info < (3, 11)
_tracer_in_place = sys.gettrace


class PathLog:
    """Python has room for one tracer, so this one gives way to a debugger or to coverage."""

    def __init__(
        self, journal: Journal, places: Places, on_entry: Callable[[FrameType], object]
    ) -> None:
        """`on_entry` is told of each function of the user's that begins."""
        self._journal, self._places, self._on_entry = journal, places, on_entry
        self._files: dict[str, str] = {}
        self._moves: list[Move] = []
        self._repeats: Counter[Move] = Counter()
        self._written: dict[tuple[Move, ...], int] = {}  # the step that first took each path
        self._events_left, self._moves_left = _MOST_EVENTS, _MOST_WRITTEN
        self._tracer = self._enter
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.give_up)

    @property
    def moment(self) -> int:
        """How far the step has come."""
        return len(self._moves)

    def start(self) -> None:
        if _tracer_in_place() is None and self._events_left > 0:
            sys.gettrace = Disguised(_tracer_in_place, self._programs_tracer)
            for frame in outwards(sys._getframe()):
                if frame.f_trace is None or isinstance(frame.f_trace, _Lines):
                    frame.f_trace = self._lines_of(frame, frame.f_lineno)
            sys.settrace(self._tracer)

    def stop(self) -> None:
        if _tracer_in_place() is self._tracer:
            sys.settrace(None)
        for frame in outwards(sys._getframe()):
            if isinstance(frame.f_trace, _Lines):
                frame.f_trace = None
                if _COPIES_VARIABLES and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
                    frame.f_locals.clear()  # the copy would keep this step's tensors alive

    def give_up(self) -> None:
        self._events_left = 0
        self.stop()

    def note_call(self, caller: FrameType, name: str) -> None:
        if _tracer_in_place() is self._tracer and (file := self._file_of(caller.f_code)):
            self.add((file, caller.f_lineno, name))

    def add(self, move: Move) -> None:
        self._events_left -= 1
        if self._events_left <= 0:
            self.stop()
        elif self._repeats[move] < MOST_REPEATS:
            self._repeats[move] += 1
            self._moves.append(move)

    def end_step(self, step: int) -> None:
        moves, self._moves, self._repeats = tuple(self._moves), [], Counter()
        if moves in self._written:
            self._journal.write({"moves_as_in": self._written[moves], "step": step})
        elif 0 < len(moves) <= self._moves_left:
            self._moves_left -= len(moves)
            self._written[moves] = step
            self._journal.write({"moves": moves, "step": step})

    def _programs_tracer(self) -> Any:
        """Programs take a tracer for a debugger, and then do without workers or the like."""
        found = _tracer_in_place()
        return None if found is self._tracer else found

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if self._files.get(code.co_filename) == "" or not (file := self._file_of(code)):
            return None
        self._on_entry(frame)
        if frame.f_back and code.co_name not in _EXPRESSIONS:
            self.note_call(frame.f_back, f"{file}:{code.co_firstlineno}")
        return self._lines_of(frame, 0)

    def _lines_of(self, frame: FrameType, line: int) -> _Lines | None:
        code = frame.f_code
        reads_variables = code.co_flags & inspect.CO_OPTIMIZED and "locals" in code.co_names
        file = self._file_of(code)
        is_wanted = file and code.co_name not in _EXPRESSIONS and not reads_variables
        return _Lines(self, file, line) if is_wanted else None

    def _file_of(self, code: CodeType) -> str:
        """Empty unless it is the user's."""
        name = code.co_filename
        if name not in self._files:
            self._files[name] = (self._places.of(name, 0) or "").rpartition(":")[0]
        return self._files[name]


class _Lines:
    """The tracer of one frame."""

    __slots__ = ("_file", "_line", "_log")

    def __init__(self, log: PathLog, file: str, line: int) -> None:
        self._log, self._file, self._line = log, file, line

    def __call__(self, frame: FrameType, event: str, argument: object) -> Any:
        if event != "exception":
            last, self._line = self._line, (frame.f_lineno or 0) if event == "line" else 0
            self._log.add((self._file, last, self._line))
        return None if frame.f_trace is None else self
