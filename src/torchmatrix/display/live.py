"""Progress on stderr: a line for each build on a terminal, and plain lines in a pipe."""

import sys
import threading
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from torchmatrix.errors import BadRequest, redact
from torchmatrix.progress import Progress
from torchmatrix.text import GB, format_size, printable

if TYPE_CHECKING:
    import rich.progress

ASK_ABOVE = 10 * GB
_SECONDS_BETWEEN_COUNTS = 10


class LiveProgress(Progress, AbstractContextManager["LiveProgress"]):
    """The progress of one run, shown on stderr."""

    def __init__(self, *, assume_yes: bool = False) -> None:
        self._assume_yes = assume_yes
        self._lock = threading.RLock()
        self._display: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._last_counted = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._stop_display()

    def note(self, text: str) -> None:
        text = printable(redact(text))
        with self._lock:
            if self._display:
                self._display.console.out(text, highlight=False)
            else:
                print(text, file=sys.stderr, flush=True)

    def step(self, subject: str, text: str) -> None:
        if not sys.stderr.isatty():
            self.note(f"{subject}: {text}")
            return
        with self._lock:
            self._drop(subject)
            self._display = self._display or _start_display()
            self._tasks[subject] = self._display.add_task(
                printable(f"{subject}: {text}"), total=None
            )

    def advance(self, subject: str, done: int, total: int) -> None:
        with self._lock:
            if self._display and subject in self._tasks:
                self._display.update(self._tasks[subject], completed=done, total=total)
            elif time.monotonic() - self._last_counted > _SECONDS_BETWEEN_COUNTS:
                self._last_counted = time.monotonic()
                self.note(f"{subject}: {done} of {total}")

    def finish(self, subject: str, text: str) -> None:
        with self._lock:
            self._drop(subject)
            self.note(f"{subject}: {text}")

    def approve_download(self, size: int) -> None:
        if size >= 10**6:
            self.note(f"About {format_size(size)} to download.")
        if size <= ASK_ABOVE or self._assume_yes or not is_interactive():
            return
        self._stop_display()
        if not asks("Go on?"):
            raise BadRequest("nothing was downloaded; --quick or --torch takes fewer builds")

    def _drop(self, subject: str) -> None:
        if self._display and subject in self._tasks:
            self._display.remove_task(self._tasks.pop(subject))

    def _stop_display(self) -> None:
        if self._display:
            self._display.stop()
        self._display, self._tasks = None, {}


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def asks(question: str) -> bool:
    print(f"{question} (--yes skips this question) [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _start_display() -> "rich.progress.Progress":
    from rich import console, progress  # slow to import, and of no use in a pipe

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.TaskProgressColumn("{task.completed:.0f} of {task.total:.0f}"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display
