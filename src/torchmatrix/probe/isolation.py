"""A process for each run of a case, so that a crash, a hang or a leak costs that one cell."""

# ruff: noqa: PTH108, PTH106, PTH123 (pathlib would cost each fork a hundred copied pages)

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import json
import mmap
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from torchmatrix.probe.observation import Observation, failed

if sys.platform != "win32":
    import resource

MEMORY_LIMIT = 4 * 10**9
MEMORY_LIMIT_ON_GPU = 12 * 10**9  # CUDA's own libraries and kernels can take several GB
RESULT_VARIABLE = "TORCHMATRIX_RESULT_FILE"
_POLL_SECONDS = 0.05
_CASES_WORTH_HUGE_PAGES = 60
_MADV_COLLAPSE = 25
_PR_SET_PDEATHSIG = 1
_RESULT = "result.json"

# A fork pays for each page that it touches, so what can be is looked up before.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_nowhere = os.fdopen(os.open(os.devnull, os.O_RDWR), "w", errors="replace")


def prepare_for_forks(cases: int) -> None:
    gc.freeze()  # or a collection in a fork copies every page of torch's objects
    gc.enable()
    if sys.platform == "linux" and cases >= _CASES_WORTH_HUGE_PAGES:
        # Most of a fork's time goes to copying page tables. Huge pages save 30% of the CPU time of
        # the hook cases on torch 2.16. Linux before 6.1 just refuses this.
        anonymous = re.compile(r"^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)
        madvise = ctypes.CDLL(None).madvise
        for found in anonymous.finditer(Path("/proc/self/maps").read_text(errors="replace")):
            start, end = int(found[1], 16), int(found[2], 16)
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def end_with_parent() -> None:
    """Have Linux end this process, and the group that it leads, if its parent is killed."""
    if sys.platform == "linux" and _prctl:
        signal.signal(signal.SIGHUP, lambda *_: os.killpg(0, signal.SIGKILL))
        _prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)


def in_fork(run: Callable[[], Observation], timeout: float, device: str = "cpu") -> Observation:
    """Observe in a fork of this process."""
    with _result_file() as result:
        exited, held_by_child = os.pipe()
        pid = os.fork()
        if not pid:
            try:
                report(run, result)
            finally:
                os._exit(1)
        os.close(held_by_child)
        watch = select.poll()
        watch.register(exited)
        exit_code = None

        def wait() -> int | None:
            nonlocal exit_code
            ended, status = os.waitpid(pid, 0 if watch.poll(_POLL_SECONDS * 1000) else os.WNOHANG)
            if ended:
                exit_code = -os.WTERMSIG(status) or os.WEXITSTATUS(status)
            return exit_code

        try:
            return _supervise(pid, wait, result, timeout, device)
        finally:
            os.close(exited)
            _kill_group(pid)
            if exit_code is None:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def in_fresh_process(
    command: Sequence[str], variables: Mapping[str, str], timeout: float, device: str = "cpu"
) -> Observation:
    """Observe in a new process. `command` must call `report` with the path in RESULT_VARIABLE."""
    with _result_file() as result:
        quiet = subprocess.DEVNULL
        variables = {**variables, RESULT_VARIABLE: result}
        child = subprocess.Popen(command, env=variables, stdin=quiet, stdout=quiet, stderr=quiet)

        def wait() -> int | None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
            return child.returncode

        try:
            return _supervise(child.pid, wait, result, timeout, device)
        finally:
            _kill_group(child.pid)
            child.kill()
            child.wait()


def report(run: Callable[[], Observation], result: str) -> None:
    """Observe, write the result, and exit without waiting for threads that the case left."""
    _write(result, b"")
    if sys.platform != "win32":
        os.setpgid(0, 0)
        end_with_parent()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            _write("/proc/self/oom_score_adj", b"1000")
    faulthandler.disable()
    for descriptor in (0, 1, 2):
        os.dup2(_nowhere.fileno(), descriptor)
    sys.stdout = sys.stderr = _nowhere
    tempfile.tempdir = result[: -len(_RESULT) - 1]
    os.chdir(tempfile.tempdir)
    observation = run()
    try:
        _write(result, json.dumps(observation).encode())
    except OSError:
        os.unlink(result)  # so that a full disk does not read as a crash
    os._exit(0)


def _write(path: str, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0))
    while content:
        content = content[os.write(descriptor, content) :]
    os.close(descriptor)


@contextlib.contextmanager
def _result_file() -> Iterator[str]:
    """The path for a result, in a new folder that is also where the case runs."""
    folder = tempfile.mkdtemp(prefix="case-")
    result = f"{folder}{os.sep}{_RESULT}"
    try:
        yield result
    finally:
        try:
            os.unlink(result)
            os.rmdir(folder)
        except OSError:  # the case left files
            shutil.rmtree(folder, ignore_errors=True)


def _supervise(
    pid: int, wait: Callable[[], int | None], result: str, timeout: float, device: str
) -> Observation:
    memory = MEMORY_LIMIT if device == "cpu" else MEMORY_LIMIT_ON_GPU
    deadline = time.monotonic() + timeout
    while (exit_code := wait()) is None:
        if time.monotonic() > deadline:
            return failed(f"timed out after {timeout:g} s; --timeout allows more")
        if _resident_bytes(pid) > memory:
            return failed(f"ran out of memory (over {memory // 10**9} GB)")
    try:
        with open(result, "rb", buffering=0) as file:
            observation: Observation = json.loads(file.read())
        return observation
    except OSError:
        return failed("its process did not start, or could not write its result")
    except ValueError:  # it ended before the case did
        return _ending(exit_code)


def _ending(exit_code: int) -> Observation:
    if exit_code >= 0:
        return {"outcome": "crashed", "reason": f"exit code {exit_code}"}
    name = signal.Signals(-exit_code).name
    if name in ("SIGKILL", "SIGTERM", "SIGINT"):
        return failed(f"was ended from outside ({name}), perhaps for lack of memory")
    return {"outcome": "crashed", "reason": name}


def _resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def _kill_group(pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
