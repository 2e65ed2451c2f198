"""Record the error that ends a process, and whether it is the fault of a library's import."""

from __future__ import annotations

import signal
import sys
import time
from pathlib import Path
from typing import Any

from torchmatrix.probe.journal import Journal, Places, both_ends
from torchmatrix.probe.naming import process_name

_PARTS_OF_TORCH = ("torch", "functorch", "torchgen", "caffe2")
# A launcher ends all ranks once one has gone. Those that are about to fail too get this long.
_SECONDS_FOR_OTHER_RANKS = 1


def record_error(journal: Journal, places: Places) -> None:
    def record(_: object, error: BaseException, __: object) -> None:
        journal.write(error_entry(error, places))
        if "rank" in process_name():
            time.sleep(_SECONDS_FOR_OTHER_RANKS)

    sys.excepthook = record


def error_entry(error: BaseException, places: Places) -> dict[str, Any]:
    place, text, stack = None, str(error), error.__traceback__
    names: tuple[str, ...] = ()  # those that the innermost code uses
    while stack:
        place = places.of(stack.tb_frame.f_code.co_filename, stack.tb_lineno) or place
        names, stack = stack.tb_frame.f_code.co_names, stack.tb_next
    unreadable = None
    if isinstance(error, SyntaxError):
        unreadable = places.of(error.filename or "", error.lineno or 1)
        text = error.msg if unreadable else text
    library = _failing_library(error, places)
    return {
        "error": {"type": type(error).__name__, "text": both_ends(text)},
        "place": unreadable or place,
        "unreadable": bool(unreadable),
        "waits_for_input": isinstance(error, EOFError) and "input" in names,
        "library": library,
        "missing": _missing_module(error),
        "is_on_import": bool(library) or isinstance(error, ImportError),
        "exit_of_child": None if place else _exit_of_child(error),
    }


def _missing_module(error: BaseException) -> str | None:
    name = error.name if isinstance(error, ModuleNotFoundError) else None
    return name if name and not _is_torchs(name) else None


def _is_torchs(module: str) -> bool:
    return module.partition(".")[0] in _PARTS_OF_TORCH


def _failing_library(error: BaseException, places: Places) -> str | None:
    """A lazy import, as in transformers, wraps the error in another."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        module = _module_being_imported(cause, places)
        if module and not _is_torchs(module):
            return module
        seen.append(cause)
        cause = cause.__cause__ or (cause.__context__ if isinstance(cause, ImportError) else None)
    return None


def _module_being_imported(error: BaseException, places: Places) -> str | None:
    """The outermost one below the user's last frame."""
    module, stack = None, error.__traceback__
    while stack:
        code, names = stack.tb_frame.f_code, stack.tb_frame.f_globals
        is_body = code.co_name == "<module>" and code.co_filename == names.get("__file__")
        if places.of(code.co_filename, 1):
            module = None
        elif is_body and names.get("__name__") != "__main__":
            module = module or names.get("__name__")
        stack = stack.tb_next
    # These two fail before the module has a frame.
    if isinstance(error, SyntaxError) and (error.filename or "").endswith(".py"):
        file = Path(error.filename or "")
        name = file.parent.name if file.stem == "__init__" else file.stem
        return None if places.of(str(file), 1) else module or name
    if isinstance(error, ImportError) and str(error).startswith(f"{error.path}: "):
        return module or error.name  # the loader refuses a compiled module
    return module


def _exit_of_child(error: Any) -> int | None:
    """The exit code that a launcher's error passes on."""
    if type(error).__name__ == "ChildFailedError":
        codes = [failure.exitcode for _, failure in sorted(error.failures.items())]
        # The launcher ends the other ranks, or they raise on losing their peer and exit with 1.
        return int(min(codes, key=lambda code: (code == -signal.SIGTERM, code == 1)))
    return error.returncode if type(error).__name__ == "CalledProcessError" else None
