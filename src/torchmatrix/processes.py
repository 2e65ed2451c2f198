"""Child processes that never outlive the run."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from torchmatrix.errors import CannotMeasure
from torchmatrix.masking import masked
from torchmatrix.text import decode

Command = Sequence[str | Path]

_running: set[subprocess.Popen[bytes]] = set()
_lock = threading.Lock()
_stopping = threading.Event()


class Stopped(BaseException):
    """Raised in worker threads once the user has interrupted the run."""


@contextlib.contextmanager
def spawn(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`. It ends with the block, and so does all that it started."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with _lock:
        check_stopped()
        # In a session of its own, Ctrl-C reaches it through us and never reads as its result.
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        _running.add(process)
    try:
        yield process
    finally:
        with _lock:
            _running.discard(process)
        _kill_tree(process)
        process.wait()
    check_stopped()


def run(
    command: Command,
    *,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    pipe = subprocess.PIPE
    with spawn(command, env=variables, cwd=folder, stdout=pipe, stderr=pipe) as process:
        try:
            output = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CannotMeasure(f"{command[0]} did not finish within {timeout:g} s") from None
    stdout, stderr = map(decode, output)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def last_line(output: str) -> str:
    """The last line of some output, which is where Python puts the cause of a failure."""
    return masked(next(reversed(output.strip().splitlines()), "no output")).strip()[:400]


@contextlib.contextmanager
def all_stopped() -> Iterator[None]:
    """End every child, and refuse new ones for the length of the block."""
    with _lock:
        _stopping.set()
        for process in _running:
            _kill_tree(process)
    try:
        yield
    finally:
        _stopping.clear()


def check_stopped() -> None:
    if _stopping.is_set():
        raise Stopped


def pause(seconds: float) -> None:
    _stopping.wait(seconds)
    check_stopped()


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    family: list[psutil.Process] = []
    if process.returncode is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
