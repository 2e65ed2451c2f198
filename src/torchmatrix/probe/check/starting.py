"""Start watching once the program imports torch."""

from __future__ import annotations

import atexit
import builtins
import functools
import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Sequence

from torchmatrix.probe.check.marks import load_listeners
from torchmatrix.probe.importing import after_import
from torchmatrix.probe.journal import Journal, Places

JOURNAL = "findings"
EAGER_VARIABLE = (
    "TORCH_COMPILE_DISABLE"  # `torch.compile` still wraps a model, but compiles nothing
)


def start_watching(settings: dict[str, Any], folder: Path, places: Places) -> Callable[[], None]:
    """`settings` has the trigger `files`, the wanted `causes`, `apis`, `max_steps`, `is_eager`.

    The function that it returns completes the journal.
    """
    if settings.get("is_eager"):
        os.environ[EAGER_VARIABLE] = "1"
    journal = Journal(folder, JOURNAL)
    watchers = []

    def install(torch: Any) -> None:
        from torchmatrix.probe.check.patches import Patches
        from torchmatrix.probe.check.uses import use_listeners
        from torchmatrix.probe.check.watcher import Watcher, describe_fault

        def report(part: str, error: Exception) -> None:
            entry = {"cause": "", "trigger": part, "at": None, "error": describe_fault(error)}
            journal.write({"fault": entry})

        listeners = use_listeners(settings.get("apis", ()))
        for file in map(Path, settings["files"]):
            try:
                listeners += load_listeners(file, set(settings["causes"]))
            except Exception as error:
                report(file.name, error)
        watcher = Watcher(listeners, journal, places, settings.get("max_steps"))
        try:
            Patches(watcher).install()
        except Exception as error:
            report("watching torch", error)
        watchers.append(watcher)
        journal.write({"watching": str(torch.__version__)})
        atexit.register(lambda: journal.write({"steps": watcher.steps_done}))
        atexit.register(watcher.finish)

    def tell(name: str, error: BaseException | None, caller: FrameType) -> None:
        for watcher in watchers:
            if name in watcher.listeners:
                watcher.tell(name, error, caller)

    def finish() -> None:
        for watcher in watchers:
            watcher.finish()

    _watch_imports(tell)
    after_import("torch", install)
    return finish


def _watch_imports(tell: Callable[[str, BaseException | None, FrameType], None]) -> None:
    """Each statement is seen, since torch has already imported most of its own modules."""
    original = builtins.__import__

    @functools.wraps(original)
    def watched(
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        # An import from C++ has the globals of whoever called it, and a list that no statement has.
        is_statement = globals and not level and not isinstance(fromlist, list)
        if not (is_statement and _is_torch(name)) or _is_torch(globals.get("__name__")):
            return original(name, globals, locals, fromlist, level)
        failure = None
        try:
            return original(name, globals, locals, fromlist, level)
        except ImportError as error:
            failure = error
            raise
        finally:
            for path in [name, *(f"{name}.{item}" for item in fromlist or ())]:
                tell(f"import {path}", failure, sys._getframe(1))
            del failure

    builtins.__import__ = watched


def stop_watching_imports() -> None:
    """A hook that the program has put over ours stays."""
    if getattr(builtins.__import__, "__globals__", None) is globals():
        builtins.__import__ = builtins.__import__.__wrapped__  # type: ignore[attr-defined]


def _is_torch(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "torch"
