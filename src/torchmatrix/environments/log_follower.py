"""Follow the lines of JSON that a process on a build writes, and notice when it falls silent."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

START_UP_ALLOWANCE = 120.0


class Follower:
    """Reads a log as it grows. `patience` is how many seconds may pass between two lines."""

    def __init__(self, path: Path, patience: float) -> None:
        path.write_bytes(b"")
        self.patience = patience
        self._path, self._offset, self._last_heard = path, 0, time.monotonic()

    def read(self) -> list[Any]:
        """The whole lines that came since the last call."""
        with self._path.open("rb") as log:
            log.seek(self._offset)
            # Read line by line, a line that is still being written would come in two parts.
            *lines, _ = log.read().split(b"\n")
        if lines:
            self._offset += sum(map(len, lines)) + len(lines)
            self._last_heard = time.monotonic()
        return list(map(json.loads, lines))

    @property
    def has_fallen_silent(self) -> bool:
        return time.monotonic() - self._last_heard > self.patience

    def follow(self, process: subprocess.Popen[bytes], pause: float = 0.2) -> Iterator[Any]:
        """Each line, until the process ends or falls silent."""
        while process.returncode is None and not self.has_fallen_silent:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(pause)
            yield from self.read()
