"""Where one run takes place. This base is the user's own folder, with nothing protected."""

import json
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchmatrix.files import PACKAGE

FAILED, FAILURE = 125, "torchmatrix cannot start it: "  # how the warden ends if it cannot
# Isolated, since it gets the variables and the folder of the program that it starts.
_START_WARDEN = (
    "import json, sys; settings = json.loads(open(sys.argv[1], 'rb').read()); "
    "sys.path[:] = settings['modules']; "
    "from torchmatrix.protection.{module} import main; main(settings, sys.argv[2:])"
)


@dataclass
class Site:
    """`scratch` is the run's own folder. It may write to the `writable` paths as they are."""

    scratch: Path
    writable: Sequence[Path] = ()
    linked: list[str] = field(default_factory=list, init=False)  # a project's data, in a mirror

    # What the system says of a write that this kind of site does not let through.
    words_of_refusal = r"(?!)"

    def warden(self, folder: Path | None = None, module: str = "warden") -> list[str]:
        """What goes before a command, to run it here. It starts in `folder`, or in the user's."""
        settings = self.confinement() | {
            "folder": str(folder or self.path(Path.cwd())),
            "host": os.getpid(),
            "on_failure": [FAILED, FAILURE],
            "modules": [*map(os.path.abspath, sys.path[1:]), str(PACKAGE.parent)],
        }
        file = self.scratch / "warden.json"
        file.write_text(json.dumps(settings), encoding="ascii")
        return [sys.executable, "-I", "-S", "-c", _START_WARDEN.format(module=module), str(file)]

    def confinement(self) -> dict[str, Any]:
        """Settings for warden.py."""
        return {}

    def for_probe(self) -> dict[str, Any]:
        """Settings for probe/files/."""
        return {}

    def variables(self) -> dict[str, str]:
        """Those that the run needs in place of the user's."""
        return {}

    def path(self, original: Path) -> Path:
        """How the run reaches a file of the user's."""
        return original

    def original(self, path: Path) -> Path:
        return path

    def argument(self, text: str) -> str:
        return text

    def refuses(self, path: Path) -> bool:
        """Whether a write to this resolved path fails here."""
        return False

    def add(self, files: dict[Path, Path]) -> None:
        """Let the run find these files, by the paths that they stand for."""

    def written(self) -> dict[Path, Path]:
        """The run's own files, by the paths that they stand for."""
        return {}


def is_in(path: Path, folders: Sequence[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def files_unlike(own: Path, original: Path) -> Iterator[tuple[Path, Path]]:
    """The files and links below `own` that are not mere copies of those below `original`."""
    pending = [(str(own), str(original))]
    while pending:
        folder, their_folder = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            theirs = os.path.join(their_folder, entry.name)  # noqa: PTH118 (Path is far slower)
            if entry.is_dir(follow_symlinks=False) and not is_junction(entry):
                pending += [] if entry.name == "__pycache__" else [(entry.path, theirs)]
            elif _is_new(entry, theirs):
                yield Path(theirs), Path(entry.path)


def is_junction(entry: os.DirEntry[str]) -> bool:
    return sys.platform == "win32" and bool(entry.stat(follow_symlinks=False).st_reparse_tag)


def _is_new(entry: os.DirEntry[str], original: str) -> bool:
    if entry.is_symlink():  # ours are absolute
        return not os.path.isabs(os.readlink(entry))  # noqa: PTH115, PTH117
    own = entry.stat(follow_symlinks=False)
    if not stat.S_ISREG(own.st_mode):
        return False
    try:
        theirs = os.lstat(original)
    except OSError:
        return True
    return (own.st_size, own.st_mtime_ns) != (theirs.st_size, theirs.st_mtime_ns)
