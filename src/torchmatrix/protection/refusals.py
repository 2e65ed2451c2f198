"""Tell a write that we refused, or a full disk, from an error of the program's own."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmatrix.disks import full_disk
from torchmatrix.protection.site import Site

_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|file write failed")
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|‘([^’]+)’|([^\s'":,()\[\]]+)""")  # noqa: RUF001
_SPEAKER = re.compile(r"^\S+: (?=.*: )")  # as in `/bin/bash: line 1: best.pt: Permission denied`
_MOST_LINES, _WIDEST = 50, 2000
_NOTHING_LEFT, _LITTLE_LEFT = 10**5, 10**8


def refused_path(
    site: Site, output: str, noted: Sequence[tuple[str, bool]], has_failed: bool
) -> Path | None:
    """A write that was refused. The probe has `noted` some, each with whether it is sure of it.

    It counts even if the program went on, which it may have done without its training.
    """
    for name, is_sure in noted:
        if is_sure and _user_could_write(Path(name)):
            return Path(name)
    for line in _lines_of_refusal(site, output):
        for word in (
            next(filter(None, groups)) for groups in _WORD.findall(_SPEAKER.sub("", line))
        ):
            with contextlib.suppress(OSError, ValueError):
                path = Path(os.path.realpath(site.path(Path.cwd()) / word))
                if site.refuses(path) and _user_could_write(path):
                    return path
        if noted and has_failed:  # SQLite names no path
            return Path(noted[-1][0])
    return None


def refusal_text(path: Path) -> str:
    folder = next(parent for parent in path.parents if parent.is_dir())
    return (
        f"its write to {path} was refused, to keep your files as they are; "
        f"--allow-write {folder} lets it through"
    )


def lack_of_room(folders: Sequence[Path], output: str) -> str | None:
    """With no room at all, even the probe's reports are lost, and nothing need show it."""
    fullest = min(folders, key=lambda folder: shutil.disk_usage(folder).free)
    least = _LITTLE_LEFT if _NO_ROOM.search(output) else _NOTHING_LEFT
    usage = shutil.disk_usage(fullest)
    return full_disk(fullest) if usage.total and usage.free < least else None


def _lines_of_refusal(site: Site, output: str) -> Iterator[str]:
    matches = re.finditer(site.words_of_refusal, output)
    for found, _ in zip(matches, range(_MOST_LINES), strict=False):
        before = output[max(0, found.start() - _WIDEST) : found.start()].rpartition("\n")[2]
        yield before + output[found.start() : found.end() + _WIDEST].partition("\n")[0]


def _user_could_write(path: Path) -> bool:
    if path.exists():
        return os.access(path, os.W_OK)
    return os.access(next(filter(Path.exists, path.parents)), os.W_OK)
