"""Run generated programs, many to a process.

For each line on its input, this runs the programs in REQUEST, and appends an observation for
each to ANSWERS, then null. It runs none itself, so that every child starts from a torch
that was only imported.
"""

from __future__ import annotations

import functools
import gc
import json
import os
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Sequence

from torchmatrix.probe import isolation
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.observation import Observation
from torchmatrix.probe.plan import can_fork

REQUEST, ANSWERS = "request.json", "answers.jsonl"
_PROGRAMS_PER_PROCESS = 500


def serve(folder: Path, timeout: float) -> None:
    for _ in sys.stdin:
        total = len(json.loads((folder / REQUEST).read_bytes()))
        done = 0
        while done < total:
            end = min(done + _PROGRAMS_PER_PROCESS, total)
            _in_child(folder, done, end, timeout)
            done = _answered(folder)
            if done < end:
                # The process died in this program, perhaps of what an earlier one did. It is
                # blamed only for what it does in a process of its own.
                ending = _in_child(folder, done, done + 1, timeout)
                if _answered(folder) == done:
                    append_line(folder / ANSWERS, ending)
                done += 1
        append_line(folder / ANSWERS, None)


def _in_child(folder: Path, start: int, end: int, timeout: float) -> Observation:
    if can_fork():
        return isolation.in_fork(functools.partial(_run_part, folder, start, end), timeout)
    command = [sys.executable, "-m", "torchmatrix.probe.batch", str(folder), str(start), str(end)]
    return isolation.in_fresh_process(command, os.environ, timeout)


def _run_part(folder: Path, start: int, end: int) -> Observation:
    pending = deque(json.loads((folder / REQUEST).read_bytes())[start:end])

    def run_until_an_error() -> None:
        while pending:
            observation = _run_program(*pending.popleft())
            append_line(folder / ANSWERS, observation)
            if observation["outcome"] not in ("returned", "unavailable"):
                gc.collect()  # or a checkpoint that was cut short is wound up in a later program
                gc.freeze()  # what survived, such as late imports, need not be searched again
                return

    # torch keeps much of its state per thread, and an error can leave that behind: on 1.8, every
    # checkpoint is refused after one `autograd.grad` has failed.
    while pending:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(run_until_an_error).result()
    return {"outcome": "returned"}


def _run_program(source: str, needs: Sequence[str]) -> Observation:
    from torchmatrix.probe.recorder import Recorder, record

    observe = Recorder()

    def run() -> None:
        names: dict[str, Any] = {}
        exec(source, names)
        names["program"](observe)

    observation = record(run, observe, needs)
    observation.pop("warnings", None)  # many fire once in a process, so they tell of the batch
    return observation


def _answered(folder: Path) -> int:
    return (folder / ANSWERS).read_bytes().count(b"\n")


def main(folder: str, *numbers: str) -> None:
    """Serve, given `FOLDER TIMEOUT`. Given `FOLDER START END`, be a child in place of a fork."""
    from torchmatrix.probe import plugin

    plugin.pytest_collection()
    import torchmatrix.probe.recorder  # noqa: F401 (once for all forks)

    result = os.environ.get(isolation.RESULT_VARIABLE)
    isolation.prepare_for_forks(0 if result else _PROGRAMS_PER_PROCESS)
    if result:
        part = functools.partial(_run_part, Path(folder), *map(int, numbers))
        isolation.report(part, result)
    serve(Path(folder), float(numbers[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
