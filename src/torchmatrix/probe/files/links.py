"""The links of a mirror, and how one is replaced by a file or folder of the run's own."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Iterator


def mirrored(original: Path, mirror: Path) -> Path:
    return mirror.joinpath(original.drive.strip("\\:"), *original.parts[1:])


def in_original(path: Path, mirror: Path) -> Path:
    """The user's own file, for one of the mirror."""
    if mirror not in path.parents:
        return path
    parts = path.relative_to(mirror).parts
    return Path(f"{parts[0]}:\\", *parts[1:]) if sys.platform == "win32" else Path("/", *parts)


def link(target: str, path: str) -> None:
    try:
        os.symlink(target, path)  # noqa: PTH211 (Path is far slower)
    except OSError:
        if sys.platform != "win32":
            raise
        # Outside developer mode, Windows has links only to folders.
        if Path(target).is_dir():
            sys.modules["_winapi"].CreateJunction(target, path)
        else:
            shutil.copy2(target, path)


def target_of(path: Path) -> Path | None:
    try:
        return path.parent / os.readlink(path)
    except (OSError, ValueError):
        return None


def cut(path: Path, scratch: Path, keep_content: bool) -> None:
    """Replace a link: by a copy of its file, or by a folder of links."""
    with _alone(scratch / "cutting"):
        target, own = path.resolve(), scratch / "own"
        if target_of(path) is None:
            return
        if target.is_dir():
            own.mkdir()
            for entry in target.iterdir():
                link(str(entry), str(own / entry.name))
            path.unlink()
        elif not target.is_file():  # such as /dev/null
            return
        elif keep_content:
            shutil.copy2(target, own)
        else:
            own.touch()
        own.replace(path)


@contextlib.contextmanager
def _alone(lock: Path) -> Iterator[None]:
    """Ranks write at the same time."""
    while True:
        with contextlib.suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        lock.rmdir()
