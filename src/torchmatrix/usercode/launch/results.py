"""Which of the files that a run wrote are its results, and not caches or temporary files."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchmatrix.protection.caches import cache_folders
from torchmatrix.protection.site import is_in
from torchmatrix.protection.survey import survey

_OF_A_TOOL = re.compile(
    r"(?i)_*(?:.*[-_.]|py)?caches?(?:[-_.].*)?|wandb|torch_compile_debug|torchinductor_.*"
    r"|torchelastic_.*|pymp-.*|tmp\w{8}(?:\.\w+)?|.*\.(?:pyc|tmp|temp|lock|pid|swp|egg-info)"
    r"|.*\.tfevents\..*"  # each record has the time of day
    r"|\.(?:git|hg|dvc|venv|[nt]ox|hydra|hypothesis|benchmarks|ipynb_checkpoints|ipython|jupyter"
    r"|config|local|nv|triton|matplotlib|neptune|aim|comet.*|coverage.*|nfs\w+|DS_Store|.*_history)"
)
_LOGS = (".log", ".txt", ".csv", ".tsv", ".jsonl", ".out")
# Libraries write outside the project too, so only these count there.
_RESULTS = (*_LOGS, ".json", ".pt", ".pth", ".ckpt", ".npy", ".npz", ".safetensors")
_END = 256


class Result(NamedTuple):
    path: Path  # as the user knows it
    file: Path
    start: int = 0  # an earlier run wrote what lies before


def is_result(path: Path, homes: Sequence[Path]) -> bool:
    """`homes` are the project, and the folders that the user lets runs write to."""
    home = next((folder for folder in homes if path.is_relative_to(folder)), None)
    if home is None and (path.suffix not in _RESULTS or is_in(path, cache_folders())):
        return False
    below = path.relative_to(home or path.anchor)
    if home is None and any(part.startswith(".") for part in below.parts):
        return False
    return not any(map(_OF_A_TOOL.fullmatch, below.parts))


@dataclass
class InPlace:
    """Folders and files that a run writes to directly, as they were before it."""

    roots: Sequence[Path]
    _before: dict[Path, tuple[int, int]] = field(init=False)
    _ends: dict[Path, bytes] = field(init=False)

    def __post_init__(self) -> None:
        self._before = self._states()
        logs = (path for path in self._before if path.suffix in _LOGS)
        self._ends = {path: _end_of(path, self._before[path][0]) for path in logs}

    def written(self) -> list[Result]:
        found = []
        for path, state in self._states().items():
            if state != self._before.get(path):
                size = self._before.get(path, state)[0]
                has_grown = state[0] > size and _end_of(path, size) == self._ends.get(path)
                found.append(Result(path, path, size if has_grown else 0))
        return found

    def _states(self) -> dict[Path, tuple[int, int]]:
        found = {root: root.stat() for root in self.roots if root.is_file()}
        for root in self.roots:
            found |= {root / name: status for name, status in survey(root).files.items()}
        return {
            path: (status.st_size, status.st_mtime_ns)
            for path, status in found.items()
            if not is_our_output(status)
        }


def is_our_output(file: os.stat_result) -> bool:
    """As after `torchmatrix run train.py 2> log`."""
    with contextlib.suppress(OSError):
        return any(os.path.samestat(file, os.fstat(stream)) for stream in (1, 2))
    return False


def _end_of(path: Path, size: int) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():  # opening a pipe would wait
            with path.open("rb") as file:
                file.seek(max(0, size - _END))
                return file.read(min(size, _END))
    return b""
