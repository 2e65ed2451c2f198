"""How a watched process tells the host what happened, and where in the user's code."""

from __future__ import annotations

import contextlib
import functools
import os
import sysconfig
import time
from pathlib import Path
from types import FrameType
from typing import Any, Sequence

from torchmatrix.probe.files.links import in_original
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.naming import process_name as process_name
from torchmatrix.probe.settings import run_settings

LARGEST_JOURNAL = 16 * 10**6
FULL = {"kind": "full"}
# The host makes this file. Removing it takes no room and no descriptor, which a write may lack.
ALL_WRITTEN = "all-written"
LOST = "torchmatrix could not write down what it saw"
_LONGEST_TEXT = 4000


class Journal:
    """Lines of JSON, in a file for each process."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix
        self._process, self._path, self._size = 0, folder, 0

    @property
    def is_full(self) -> bool:
        return self._process == os.getpid() and self._size > LARGEST_JOURNAL

    def write(self, entry: dict[str, Any]) -> None:
        if self.is_full:
            return
        if self._process != os.getpid():
            self._process, self._size = os.getpid(), 0
            name = f"{process_name()}@{time.time_ns()}-{self._process}.{self._suffix}"
            self._path = self._folder / name
        try:
            self._size += append_line(self._path, entry)
            if self.is_full:
                append_line(self._path, FULL)
        except OSError:
            self._report_loss()

    def _report_loss(self) -> None:
        mark = self._folder / ALL_WRITTEN
        with contextlib.suppress(OSError):
            try:
                mark.unlink()
            except PermissionError:  # as when the program has become another user
                if "check" in run_settings():
                    os.write(2, f"{LOST}\n".encode())


def both_ends(text: str) -> str:
    """A long message without its middle, since the cause of a nested error comes last."""
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"


class Places:
    """Tells the user's own files from those of Python, of torch and of other packages."""

    def __init__(self, folder: str, packages: Sequence[str]) -> None:
        self._folder = Path(folder)
        self._foreign = {Path(sysconfig.get_path("stdlib")), Path(__file__).parent}
        self._foreign |= set(map(Path, packages))
        self._name = functools.lru_cache(maxsize=None)(self._name_if_own)

    def of(self, file: str, line: int) -> str | None:
        name = self._name(file)
        return name and f"{name}:{line}"

    def is_own(self, file: str) -> bool:
        return bool(self._name(file))

    def innermost(self, frame: FrameType | None) -> str | None:
        while frame:
            if place := self.of(frame.f_code.co_filename, frame.f_lineno):
                return place
            frame = frame.f_back
        return None

    def path_of(self, file: str) -> str:
        """Where the host finds the file that a frame names."""
        path, mirror = self._folder / file, run_settings().get("files", {}).get("mirror")
        return str(in_original(path, Path(mirror)) if mirror else path)

    def _name_if_own(self, file: str) -> str | None:
        path = Path(self.path_of(file))
        installed = {"site-packages", "dist-packages"}.intersection(path.parts)
        if not file or file[0] == "<" or installed or self._foreign.intersection(path.parents):
            return None
        return str(path.relative_to(self._folder) if self._folder in path.parents else path)
