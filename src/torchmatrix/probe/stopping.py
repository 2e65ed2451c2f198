"""`--max-steps`. A process that gets there waits for the host to end the whole run.

If it exited, its parent or its shell would take the training for done, and go on.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import NoReturn

from torchmatrix.probe.settings import run_settings

STEPPING, STOPPED = "stepping", "stopped"  # each is the suffix of a file that a process id names


def mark(suffix: str) -> None:
    with contextlib.suppress(OSError):
        Path(run_settings()["scratch"], f"{os.getpid()}.{suffix}").touch()


def stop() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    mark(STOPPED)
    while True:
        with contextlib.suppress(BaseException):  # as from a signal's handler
            time.sleep(60)
