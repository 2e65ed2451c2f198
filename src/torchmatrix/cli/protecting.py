"""Options that say which of the user's files a run may write."""

import argparse
from pathlib import Path

from torchmatrix.errors import BadRequest
from torchmatrix.usercode.launch.workspace import Workspace


def add_protection_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your files")
    group.add_argument(
        "--scratch",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="each run writes to its own copy of your files, which is then removed",
    )
    group.add_argument(
        "--allow-write",
        metavar="PATH",
        type=Path,
        action="append",
        default=[],
        help="a folder or file of yours that runs do write to; repeatable",
    )


def workspace_from(options: argparse.Namespace, script: Path | None = None) -> Workspace:
    allowed = [path.expanduser().resolve() for path in options.allow_write if options.scratch]
    for path in (path for path in allowed if not path.exists()):
        if path.suffix:
            raise BadRequest(f"--allow-write: {path} does not exist; give its folder")
        path.mkdir(parents=True)
    return Workspace(options.scratch, allowed, script)
