"""Find the Pythons of a run that load torch without our probe. A shell can start one in any way."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from torchmatrix.probe.settings import WATCH_VARIABLE
from torchmatrix.usercode.launch.patience import processes_below

_PYTHON = re.compile(r"(?i)(python|pypy)[\d.]*[tw]?(\.exe)?")
_WITH_A_VALUE = re.compile(r"-\w*?[WX]|--check-hash-based-pycs")


class Unwatched:
    """Asked several times a second, which is more often than torch can be imported."""

    def __init__(self, startup: Path) -> None:
        self._startup = str(startup)
        self.found: dict[tuple[str, ...], str] = {}  # by the command, why it is not watched

    def look_below(self, warden: int) -> None:
        for process in processes_below(warden):
            with contextlib.suppress(psutil.Error, OSError):
                self._look_at(process)

    def _look_at(self, process: psutil.Process) -> None:
        command = process.cmdline()
        if not (command and _PYTHON.fullmatch(Path(command[0]).name)):
            return
        why = why_unwatched(command, process.environ(), self._startup)
        if why and tuple(command) not in self.found and _may_have_torch(process):
            self.found[tuple(command)] = why


def why_unwatched(command: Sequence[str], variables: Mapping[str, str], startup: str) -> str:
    if flag := next((flag for flag in _flags_of(command) if flag in "IES"), None):
        return f"Python's -{flag} keeps torchmatrix out"
    if WATCH_VARIABLE not in variables:
        return "it has an environment of its own"
    if startup not in variables.get("PYTHONPATH", "").split(os.pathsep):
        return "its PYTHONPATH is replaced; add to it, as in PYTHONPATH=$PYTHONPATH:src"
    return ""


def _flags_of(command: Sequence[str]) -> str:
    """The letters of Python's own options, which end at the script, `-c` or `-m`."""
    flags, words = "", iter(command[1:])
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            break
        letters, *rest = re.split(r"([cmWX-])", word[1:], maxsplit=1)
        flags += letters
        if rest and rest[0] in "cm":
            break
        if _WITH_A_VALUE.fullmatch(word):
            next(words, None)
    return flags


def _may_have_torch(process: psutil.Process) -> bool:
    if not hasattr(process, "memory_maps"):  # macOS does not tell
        return True
    return any("torch_python" in Path(mapped.path).name for mapped in process.memory_maps())
