"""The user's files as a choice of edits leaves them. Nothing here writes to one."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchmatrix.files import short_hash
from torchmatrix.source.drafts import set_draft
from torchmatrix.source.editing.documents import Document
from torchmatrix.source.editing.files import FileChange
from torchmatrix.source.spots import nodes_at
from torchmatrix.source.text import path_and_cell
from torchmatrix.usercode.check.fixing.candidates import forget_files

Line = tuple[Path, int, int]  # a resolved path, a cell or 0, and a line


@dataclass(frozen=True)
class Draft:
    """Each file that differs from the user's own, by its resolved path."""

    files: Mapping[Path, FileChange] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return short_hash(sorted((str(path), one.new) for path, one in self.files.items()))

    @property
    def moves_lines(self) -> bool:
        return any(one.old.count(b"\n") != one.new.count(b"\n") for one in self.files.values())

    def then(self, changes: Iterable[FileChange]) -> "Draft":
        """With these changes, which start from its own text."""
        files = dict(self.files)
        for change in changes:
            first = files.get(change.path, change)
            files[change.path] = FileChange(change.path, first.old, change.new)
        return Draft({path: one for path, one in sorted(files.items()) if one.old != one.new})

    def take_effect(self) -> None:
        """From now on, all that reads the user's source reads this."""
        set_draft({path: change.new for path, change in self.files.items()})
        forget_files()
        nodes_at.cache_clear()

    def line_in(self, earlier: "Draft", line: Line) -> Line:
        """Where one of its lines, or the code that it replaces, is in an earlier draft."""
        path, cell, number = line
        if not (change := self.files.get(path)):
            return line
        before = earlier.files[path].new if path in earlier.files else change.old
        old, new = (_lines(path, content, cell) for content in (before, change.new))
        for _, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if first < number <= last:
                return path, cell, max(1, min(start + number - first, end))
        return line


def line_at(place: str | None) -> Line | None:
    """From `train.py:15` or `train.ipynb:cell 3:2`."""
    file, _, number = (place or "").rpartition(":")
    if not (file and number.isdecimal()):
        return None
    path, cell = path_and_cell(file)
    return path.resolve(), cell, int(number)


def _lines(path: Path, content: bytes, cell: int) -> list[bytes]:
    if cell:
        content = Document(path, content).parts[cell - 1].text.encode()
    return content.splitlines()
