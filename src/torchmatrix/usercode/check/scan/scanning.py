"""Read many files, on several cores where that pays."""

import contextlib
import functools
import gc
import math
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchmatrix.changes.kinds import Kind
from torchmatrix.source.drafts import has_draft
from torchmatrix.source.spots import nodes_at
from torchmatrix.usercode.check.scan.reading import Reader, Scanned, Way

_BYTES_FOR_A_PROCESS = 1_500_000  # less is read sooner than a process earns its start
_MOST_PROCESSES = 2  # each takes up to 100 MB
_PARTS_FOR_EACH = 6


def scan(files: Sequence[Path], way: Way) -> Scanned:
    scanned = Scanned()
    for part in _in_parts(files, way):
        scanned.add(part)
    nodes_at.cache_clear()  # its trees may have been taken apart
    for place, notice in enumerate(scanned.notices):
        parts = notice.call.split(".")
        names = {".".join(parts[: end + 1]) for end in range(1, len(parts))}
        if notice.harm.kind is not Kind.SILENT and not notice.guard and names & scanned.patched:
            guard = "uses a name that the project itself provides"
            scanned.notices[place] = replace(notice, guard=guard)
    return scanned


@functools.cache
def reader_for(way: Way) -> Reader:
    return Reader(way)


def _in_parts(files: Sequence[Path], way: Way) -> Iterator[Scanned]:
    sizes = list(map(_size, files))
    processes = _processes_for(sum(sizes))
    reader_for(way)  # once, for the forks too
    if processes < 2:
        yield _read(way, files)
        return
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # Neighbours stay together, since they import the same files.
    parts: list[list[Path]] = [[] for _ in range(processes * _PARTS_FOR_EACH)]
    done, each = 0, math.ceil(sum(sizes) / len(parts)) + 1
    for file, size in zip(files, sizes, strict=True):
        parts[done // each].append(file)
        done += size
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    # Where processes cannot be had, or one is killed, this one reads the rest.
    with contextlib.suppress(BrokenExecutor, OSError, NotImplementedError):
        pool = ProcessPoolExecutor(processes, context, _start_worker)
        try:
            for scanned in pool.map(functools.partial(_read, way), list(parts)):
                del parts[0]
                yield scanned
        finally:
            pool.shutdown(wait=True, cancel_futures=True)
    yield from (_read(way, part) for part in parts)


def _processes_for(size: int) -> int:
    if (wanted := size // _BYTES_FOR_A_PROCESS) < 2 or has_draft():  # others would not see it
        return 1
    from torchmatrix.environments.engine import usable_cores  # a small scan starts sooner

    return min(wanted, usable_cores(), _MOST_PROCESSES)


def _start_worker() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def _read(way: Way, files: Sequence[Path]) -> Scanned:
    """The collector would search every tree again and again, and they are freed without it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        return reader_for(way).read(files)
    finally:
        if was_on:
            gc.freeze()
            gc.enable()


def _size(file: Path) -> int:
    """Most of a notebook is its output."""
    with contextlib.suppress(OSError):
        return file.stat().st_size // (10 if file.suffix == ".ipynb" else 1)
    return 0
