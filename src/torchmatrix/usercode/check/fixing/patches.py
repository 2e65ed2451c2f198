"""The files as a choice of edits leaves them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.source.editing.documents import CannotEdit, Document
from torchmatrix.source.editing.files import FileChange
from torchmatrix.source.editing.rewrites import rewritten
from torchmatrix.usercode.check.fixing.candidates import Candidate, forget_files

COLLIDES = "Its edit collides with another one. Run the command again."


@dataclass(frozen=True)
class Patch:
    """Making one writes nothing."""

    files: Sequence[FileChange]  # by their resolved paths
    colliding: Sequence[Candidate]  # those left out, since an earlier one edits the same code

    def diff(self, root: Path | None = None) -> bytes:
        """For `git apply` in `root`, by default the current folder."""
        base = (root or Path()).resolve()
        names = (Path(os.path.relpath(one.path, base)).as_posix() for one in self.files)
        return b"".join(map(FileChange.patch, self.files, names))

    def write(self) -> dict[Path, str]:
        """Returns each file that was left as it is, with the reason."""
        refused = {}
        for change in self.files:
            try:
                change.write()
            except CannotEdit as reason:
                refused[change.path] = str(reason)
        forget_files()
        return refused


def patch_of(chosen: Iterable[Candidate]) -> Patch:
    """The candidates are those of one `Fixer`. Equal edits are made once."""
    by_document: dict[Document, list[Candidate]] = {}
    for candidate in chosen:
        by_document.setdefault(candidate.document, []).append(candidate)
    files, colliding = [], []
    for document, own in sorted(by_document.items(), key=lambda item: item[0].path):
        content, left = rewritten(document, [candidate.rewrites for candidate in own])
        document.drop_trees()
        colliding += [candidate for candidate in own if candidate.rewrites in left]
        if content != document.content:
            files.append(FileChange(document.path, document.content, content))
    return Patch(files, colliding)
