"""Two tools that a command or a notebook may start with `-m`: pip, and torch's launcher."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from torchmatrix.probe.journal import Journal

SKIPPED_VARIABLE = "TORCHMATRIX_SKIPPED"  # names a file with a line for each skipped command
_LAUNCHERS = ("torch.distributed.run", "torch.distributed.launch")


def note_skipped(command: str) -> None:
    with Path(os.environ[SKIPPED_VARIABLE]).open("a", encoding="utf-8") as file:
        file.write(" ".join(command.split()) + "\n")


def watch_tools(journal: Journal) -> None:
    if re.fullmatch(r"pip[\d.]*(\.?exe)?", Path(sys.argv[0]).name):
        _skip_pip()
    if sys.argv[0] == "-m":
        sys.meta_path.insert(0, _MainFinder(journal))


def _skip_pip() -> None:
    note_skipped(" ".join(["pip", *sys.argv[1:]]))
    os._exit(0)


class _MainFinder:
    """Sees which module `-m` names. Before 3.10, Python tells that in no other way."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == _module_to_run():
            if name == "pip":
                _skip_pip()
            if name in _LAUNCHERS:
                self._journal.write({"is_launcher": True})
                sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115 (old ones print banners)


def _module_to_run() -> object:
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    is_finding = sys.argv[:1] == ["-m"] and frame.f_code.co_name == "_run_module_as_main"
    return frame.f_locals.get("mod_name") if is_finding else None
