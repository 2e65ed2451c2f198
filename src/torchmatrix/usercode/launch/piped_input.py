"""Give every run all that was piped to us. A run that reads none of it never waits for it."""

import contextlib
import functools
import os
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterator

_CHUNK = 2**16
_first_use = threading.Lock()


class _Recording:
    """Our input, read only as far as some run has taken it, since it may be endless."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as we do)
        self._size, self._has_ended = 0, False
        self._reading, self._seeking = threading.Lock(), threading.Lock()

    def chunk_at(self, offset: int) -> bytes:
        if offset == self._size:
            with self._reading:
                if offset == self._size and not self._has_ended:
                    self._add(os.read(0, _CHUNK))
        with self._seeking:
            self._file.seek(offset)
            return self._file.read(_CHUNK)

    def _add(self, chunk: bytes) -> None:
        with self._seeking:
            self._file.seek(self._size)
            self._size += self._file.write(chunk)
            self._has_ended = not chunk


@contextlib.contextmanager
def input_for_run(*, is_only_run: bool) -> Iterator[int]:
    """What to give a process as its stdin. A terminal is not passed on, since output is hidden."""
    if not _is_piped():
        yield subprocess.DEVNULL
    elif is_only_run:
        yield 0
    else:
        with _first_use:
            recording = _recording()
        theirs, ours = os.pipe()
        threading.Thread(target=_feed, args=(recording, ours), daemon=True).start()
        try:
            yield theirs
        finally:
            os.close(theirs)


_recording = functools.cache(_Recording)


def _is_piped() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def _feed(recording: _Recording, pipe: int) -> None:
    offset = 0
    with contextlib.suppress(OSError):  # the run has ended
        while chunk := recording.chunk_at(offset):
            offset += os.write(pipe, chunk)
    os.close(pipe)
