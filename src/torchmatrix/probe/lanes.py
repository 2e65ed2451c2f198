"""Share work among forks of this process. Unlike xdist's workers, they need not import torch."""

from __future__ import annotations

import os
import tempfile
from typing import Callable, Iterator, Sequence, TypeVar

from torchmatrix.probe.isolation import end_with_parent

Task = TypeVar("Task")


def share(tasks: Sequence[Task], lanes: int, work: Callable[[Iterator[Task]], None]) -> None:
    """Call `work` here and in `lanes - 1` forks. Each task goes to whichever asks first."""
    with tempfile.TemporaryFile() as counter:

        def take() -> Iterator[Task]:
            # Forks share a file's position, which the system moves for one of them at a time.
            while (taken := os.lseek(counter.fileno(), 1, os.SEEK_CUR)) <= len(tasks):
                yield tasks[taken - 1]

        forks = [_in_fork(lambda: work(take())) for _ in range(lanes - 1)]
        work(take())
        for pid in forks:
            os.waitpid(pid, 0)


def _in_fork(work: Callable[[], None]) -> int:
    pid = os.fork()
    if not pid:
        try:
            end_with_parent()
            work()
        finally:
            os._exit(0)
    return pid
