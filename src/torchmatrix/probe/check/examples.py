"""Run the sweep's examples under the watcher. This alters the process, so fork first."""

from __future__ import annotations

import contextlib
import warnings
from pathlib import Path
from typing import Any

import torch

from torchmatrix.probe.check.starting import start_watching
from torchmatrix.probe.journal import Places


def run_watched(folder: str, names: list[str], settings: dict[str, Any]) -> None:
    warnings.simplefilter("ignore")
    torch.default_generator.seed()  # as in a new process
    finish = start_watching(settings, Path(folder), Places(folder, []))
    for path in (Path(folder, name) for name in names):
        with contextlib.suppress(Exception):  # many are meant to raise
            code = compile(path.read_text(), str(path), "exec")
            exec(code, {"__name__": "__main__", "print": lambda *_: None})
        finish()
