"""Hear of each import of torch's modules. It begins before torch is there, so it imports none.

Each statement is seen, since torch has already imported most of its own modules.
"""

from __future__ import annotations

import builtins
import sys
from types import FrameType
from typing import Any, Callable, Optional

from torchmatrix.probe.intercept.frames import PROGRAM, is_torchs, whose
from torchmatrix.probe.intercept.stand_ins import Disguised, inside

Listener = Callable[[str, Optional[ImportError], FrameType], None]

listeners: list[Listener] = []  # each gets a dotted name that the program has imported
# The frame and the instruction at which compiled code, such as pickle, last asked for a module.
last_from_c: list[tuple[int, int]] = []
last_star: list[tuple[int, int]] = []  # the frame and the line of the last `import *`


def watch_imports() -> None:
    original: Any = builtins.__import__

    def watched(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or not (globals and is_torchs(name)):
            return original(name, globals, locals, fromlist, level)
        frame, failure = sys._getframe(1), None
        try:
            return original(name, globals, locals, fromlist, level)
        except ImportError as error:
            failure = error
            raise
        finally:
            if isinstance(fromlist, list):  # no statement has one
                last_from_c[:] = [(id(frame), frame.f_lasti)]
            elif whose(frame) is PROGRAM:
                last_star[:] = [(id(frame), frame.f_lineno)] if fromlist == ("*",) else []
                for path in [name, *(f"{name}.{item}" for item in fromlist or ())]:
                    for listener in listeners:
                        listener(path, failure, frame)
            del failure

    if type(original) is not Disguised:
        builtins.__import__ = Disguised(original, watched)


def stop_watching_imports() -> None:
    """A hook that the program has put over ours stays."""
    current: Any = builtins.__import__
    if type(current) is Disguised:
        builtins.__import__ = inside(current)
