"""Run a case under its triggers, to measure them."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from torchmatrix.probe.cases import Case
from torchmatrix.probe.check.starting import JOURNAL, start_watching
from torchmatrix.probe.journal import Places
from torchmatrix.probe.recorder import Recorder, record


def watched_case(case: Case, name: str, fixtures: dict[str, Any], settings: dict[str, Any]) -> Any:
    """Its observation, with the watcher's `entries`. This alters the process, so fork first."""
    folder, path = Path(tempfile.mkdtemp()), Path(str(case.path))
    torch.default_generator.seed()  # as in a new process, so that a case counts as seeded
    finish = start_watching(settings, folder, Places(str(path.parent), []))
    # Once more, since what the file imports from torch must now come through the watcher.
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function = getattr(module, name)
    wanted = inspect.signature(function).parameters
    arguments = {key: value for key, value in fixtures.items() if key in wanted}
    observe = arguments.get("observe") or Recorder()
    observation = record(functools.partial(function, **arguments), observe, case.needs)
    finish()
    lines = [
        line for file in folder.glob(f"*.{JOURNAL}") for line in file.read_bytes().splitlines()
    ]
    return {**observation, "entries": list(map(json.loads, lines))}
