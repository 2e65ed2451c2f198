"""In a mirror: have Python load an edited file, by whichever path it finds the user's own."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from torchmatrix.probe.lines import append_line

BYPASSED = "bypassed"  # a file with a line for each original that ran all the same


def load_edited(copies: dict[str, str], scratch: Path) -> None:
    """An editable install or an absolute path leads past the mirror. `copies` go by real paths."""
    names = {Path(path).name for path in copies}
    initialise = SourceFileLoader.__init__

    def copy_of(path: str) -> str | None:
        return copies.get(os.path.realpath(path)) if Path(path).name in names else None

    def with_copy(loader: Any, fullname: str, path: str) -> None:
        initialise(loader, fullname, copy_of(os.fspath(path)) or path)

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and copy_of(file := getattr(arguments[0], "co_filename", "")):
            append_line(scratch / BYPASSED, file)

    SourceFileLoader.__init__ = with_copy  # type: ignore[method-assign, assignment]
    sys.addaudithook(hear)
