"""What the host asks of the probe. It travels as a file, named by a variable."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Sequence

from torchmatrix.probe.observation import Observation

PLAN_VARIABLE = "TORCHMATRIX_PLAN"
DEFAULT_TIMEOUT = 120.0


@dataclass
class Plan:
    """The cases that one pytest process is to run, and how."""

    cases: list[str]
    device: str
    timeout: float
    output: str  # the probe appends a line of JSON to this file for each case: [id, observation]
    host: int  # its process id
    # To measure triggers instead: their `files`, and the `causes` to watch for in each case.
    triggers: dict[str, Any] | None = None
    # A first run that observes this is not repeated.
    published: dict[str, Observation] = field(default_factory=dict)
    lanes: int = 1  # how many cases run at once, where they run in forks


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork."""
    return sys.platform == "linux" and not os.environ.get("TORCHMATRIX_NO_FORK")


def probe_command(python: str | Path, targets: Sequence[str], root: str | Path) -> list[str]:
    """pytest with this plugin, and with none of the user's configuration."""
    # A real file, since pytest examines the path, and Windows's `nul` is in no folder.
    command = [str(python), "-m", "pytest", "-c", str(Path(__file__).with_name("empty.ini"))]
    # Without the cut, pytest lists every folder above the cases, and one may be forbidden.
    command += [f"--rootdir={root}", f"--confcutdir={root}", "--noconftest"]
    command += ["-p", "torchmatrix.probe.plugin", "-q", "--tb=no", "--assert=plain"]
    command += ["--import-mode=importlib", "--continue-on-collection-errors"]
    for plugin in ("cacheprovider", "faulthandler", "logging", "warnings", "unraisableexception"):
        command += ["-p", f"no:{plugin}"]
    return [*command, *targets]
