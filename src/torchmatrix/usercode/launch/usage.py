"""What a run used: the lines of the user's that ran, and the modules that it asked for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchmatrix.source.text import path_and_cell


@dataclass
class Usage:
    """As probe/usage.py notes it."""

    modules: set[str] = field(default_factory=set)
    # By the resolved path, and the cell or 0.
    lines: dict[tuple[Path, int], set[int]] = field(default_factory=lambda: defaultdict(set))

    def add(self, entries: Iterable[Mapping[str, Any]]) -> None:
        by_file = defaultdict(set)
        for entry in entries:
            if "module" in entry:
                self.modules.add(entry["module"])
            elif "line" in entry:
                by_file[entry["file"]].add(entry["line"])
        for file, lines in by_file.items():
            path, cell = path_and_cell(file)
            self.lines[path.resolve(), cell] |= lines
