"""Record the errors that end a thread, a task or a child. The program may never hear of them."""

from __future__ import annotations

import functools
import os
import sys
import threading
from typing import Any

from torchmatrix.probe.failures import error_entry
from torchmatrix.probe.importing import after_import
from torchmatrix.probe.journal import Journal, Places

FAILURES = "failures"


class SideFailures:
    """Each error still goes its usual way. The hooks meant for this are often replaced."""

    def __init__(self, journal: Journal, places: Places) -> None:
        self._journal, self._places = journal, places
        self._failed_children: set[int] = set()

    def install(self, *, is_child: bool) -> None:
        if is_child:
            self._watch_own_end()
        self._watch_threads()
        after_import("multiprocessing.process", self._watch_processes)
        after_import("multiprocessing.pool", self._watch_pools)
        after_import("concurrent.futures._base", self._watch_futures)
        after_import("subprocess", self._watch_exit_codes)

    def _record(self, who: str, error: BaseException | None, task: object = None) -> None:
        if isinstance(error, Exception):
            entry = error_entry(error, self._places)
            self._journal.write({**entry, "who": who, "task": task and _key(task)})

    def _watch_own_end(self) -> None:
        show = sys.excepthook

        def record(kind: Any, error: BaseException, stack: Any) -> None:
            # `python -c "import x"` only asks whether x is there.
            if "torch" in sys.modules or error_entry(error, self._places)["place"]:
                self._record("a child process", error)
            show(kind, error, stack)

        sys.excepthook = record

    def _watch_threads(self) -> None:
        make = vars(threading)["_make_invoke_excepthook"]

        def make_recording() -> Any:
            invoke = make()

            def record(thread: threading.Thread) -> None:
                self._record("a thread", sys.exc_info()[1])
                invoke(thread)

            return record

        vars(threading)["_make_invoke_excepthook"] = make_recording

    def _watch_processes(self, module: Any) -> None:
        bootstrap = module.BaseProcess._bootstrap

        def recording(process: Any, *arguments: Any, **options: Any) -> Any:
            run = process.run

            def recorded() -> None:
                del process.run  # it could not be pickled
                try:
                    run()
                except Exception as error:
                    self._record("a child process", error)
                    raise

            process.run = recorded
            return bootstrap(process, *arguments, **options)

        module.BaseProcess._bootstrap = recording
        self._watch_joining(module.BaseProcess)

    def _watch_joining(self, kind: Any) -> None:
        def note(process: Any, *_: Any) -> None:
            self._note_exit(process.pid, process.exitcode, is_python=True)

        _after(kind, "join", note)

    def _watch_exit_codes(self, module: Any) -> None:
        for name in ("wait", "poll"):
            _after(module.Popen, name, lambda p, *_: self._note_exit(p.pid, p.returncode))

    def _note_exit(self, pid: int, code: int | None, *, is_python: bool = False) -> None:
        if code and pid not in self._failed_children:
            self._failed_children.add(pid)
            self._journal.write({"child": pid, "exit_code": code, "is_python": is_python})

    def _watch_futures(self, module: Any) -> None:
        def failed(future: Any, error: BaseException | None = None) -> None:
            self._record("a task of a pool", error, future)

        def asked(future: Any, *_: Any) -> None:
            if future._exception is not None:
                self._journal.write({"heard_of": _key(future)})

        _after(module.Future, "set_exception", failed)
        for name in ("result", "exception"):
            _after(module.Future, name, asked)

    def _watch_pools(self, module: Any) -> None:
        def ended(result: Any, *_: Any) -> None:
            if result.ready() and not (result._success or result._error_callback):
                self._record("a task of a pool", result._value, result)

        def asked(result: Any, *_: Any) -> None:
            if result.ready() and not result._success:
                self._journal.write({"heard_of": _key(result)})

        for kind in (module.ApplyResult, module.MapResult):
            _after(kind, "_set", ended)
        for name in ("get", "successful"):
            _after(module.ApplyResult, name, asked)


def _key(task: object) -> str:
    """An id alone is used again once its task has gone."""
    return str(vars(task).setdefault("_torchmatrix_key", os.urandom(8).hex()))


def _after(kind: type, name: str, action: Any) -> None:
    method = getattr(kind, name)

    @functools.wraps(method)
    def followed(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        finally:
            action(*arguments)

    setattr(kind, name, followed)
