"""The options with which `check` shows or makes its edits."""

import sys
import time
from pathlib import Path

from torchmatrix.cli.records import Options, flag
from torchmatrix.errors import BadRequest
from torchmatrix.text import printable
from torchmatrix.usercode.check.findings import CheckFindings

_MOST_TO_OFFER = 1_000_000  # bytes. Trying the edits unasked would double a large scan's time


class FixOptions(Options):
    heading = "edits"
    fix: bool = flag("make the safe edits, and report what is left")
    unsafe_fixes: bool = flag("with --fix or --diff, take the unsafe edits too")
    diff: bool = flag("print the edits as a patch, and change nothing")

    def begin(self) -> float:
        """Refuses a bad request. Returns the time, after which no file to edit may change."""
        if self.unsafe_fixes and not (self.fix or self.diff):
            raise BadRequest("--unsafe-fixes does nothing alone; give --fix or --diff with it")
        return time.time()

    def carry_out(
        self, findings: CheckFindings, began: float, *, explains: bool, may_write: bool
    ) -> bytes | None:
        """Marks the findings, and makes the edits if asked. Returns the patch for `--diff`."""
        if not (findings.found or findings.behind or self.fix or self.diff):
            return None
        if not (self.fix or self.diff or findings.python) and _size_of(findings) > _MOST_TO_OFFER:
            findings.notes.append("--diff shows which of these --fix can edit.")
            return None
        from torchmatrix.usercode.check.fixing.applying import Fixing  # slow to import

        fixing = Fixing(findings, began, self.unsafe_fixes, explains or self.fix)
        if self.diff:
            return fixing.show()
        if self.fix and may_write:
            fixing.write()
        else:
            fixing.hint()
        return None


def _size_of(findings: CheckFindings) -> int:
    """That of the files with a finding."""
    spots = filter(None, (one.firing.own for one in [*findings.found, *findings.behind]))
    files = filter(Path.is_file, map(Path, {spot.file for spot in spots}))
    return sum(file.stat().st_size for file in files)


def print_patch(patch: bytes, notes: list[str]) -> None:
    """A terminal gets no control characters, and a pipe gets the files' own bytes."""
    if sys.stdout.isatty():
        for line in patch.decode(errors="replace").splitlines():
            print("\t".join(map(printable, line.split("\t"))))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
    for note in notes:
        print(printable(note), file=sys.stderr)
