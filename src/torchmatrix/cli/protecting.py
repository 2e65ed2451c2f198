"""Options that say which of the user's files a run may write."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.cli.records import Options, flag, repeated
from torchmatrix.errors import BadRequest
from torchmatrix.usercode.launch.workspace import Workspace


class ProtectionOptions(Options):
    heading = "your files"
    scratch: bool = flag(
        "each run writes to its own copy of your files, which is then removed",
        action=argparse.BooleanOptionalAction,
        default=True,
    )
    allow_write: tuple[Path, ...] = repeated(
        "PATH", "a folder or file of yours that runs do write to; repeatable", type=Path
    )

    def workspace(self, script: Path | None = None) -> Workspace:
        return Workspace(
            self.scratch, allowed_paths(self.allow_write if self.scratch else ()), script
        )


def allowed_paths(given: Sequence[Path]) -> list[Path]:
    allowed = [path.expanduser().resolve() for path in given]
    for path in (path for path in allowed if not path.exists()):
        if path.suffix:
            raise BadRequest(f"--allow-write: {path} does not exist; give its folder")
        path.mkdir(parents=True)
    return allowed
