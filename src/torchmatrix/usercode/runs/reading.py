"""Read the files that a run wrote, before its copy is removed."""

import codecs
import contextlib
import json
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import msgspec

from torchmatrix import processes
from torchmatrix.probe.saved.formats import may_hold_values
from torchmatrix.text import decode
from torchmatrix.usercode.launch.capture import MOST_COMPARED
from torchmatrix.usercode.launch.launcher import Launcher
from torchmatrix.usercode.launch.results import Result
from torchmatrix.usercode.runs.written import Values, Written

_MOST_TEXT = 4 * MOST_COMPARED  # of all files together
_SECONDS_TO_READ = 600
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1a]")


class _Contents(msgspec.Struct):
    arrays: dict[str, Values]
    text: str


def matches(name: str, pattern: str) -> bool:
    """A pattern can give the file or a folder above it, by its path or by its name alone."""
    path, pattern = PurePosixPath(name), PurePosixPath(pattern).as_posix()
    above = [path, *path.parents[:-1]]
    return any(fnmatchcase(text, pattern) for one in above for text in (str(one), one.name))


def name_of(path: Path) -> str:
    with contextlib.suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path))
    return path.as_posix()


def read_results(results: Sequence[Result], launcher: Launcher, folder: Path) -> dict[str, Written]:
    """By name, in the order in which they were written."""
    found: dict[str, Written] = {}
    saved: dict[str, Path] = {}
    room = _MOST_TEXT
    readable = [one for one in results if one.file.is_file() and not one.file.is_symlink()]
    times = {name_of(one.path): one.file.stat().st_mtime_ns for one in readable}
    for path, file, start in sorted(readable):
        with contextlib.suppress(PermissionError), file.open("rb") as stream:
            stream.seek(start)
            head = stream.read(MOST_COMPARED)
            length, checksum = len(head), zlib.crc32(head)
            while more := stream.read(2**20):
                length, checksum = length + len(more), zlib.crc32(more, checksum)
            text = _as_text(head) if length <= min(len(head), room) else None
            room -= len(text or "")
            found[name_of(path)] = Written((length, checksum), text)
            if text is None and may_hold_values(head[:9]):
                saved[name_of(path)] = file
    for name, held in zip(saved, _contents(list(saved.values()), launcher, folder), strict=False):
        if held:
            found[name] = replace(found[name], text=held.text, arrays=held.arrays)
    return {name: found[name] for name in sorted(found, key=times.__getitem__)}


def _as_text(content: bytes) -> str | None:
    """Also in UTF-16, or in one of Windows's code pages if most of it is ASCII."""
    text = decode(content)
    with contextlib.suppress(UnicodeDecodeError):
        if not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            content.decode()
        return None if "\0" in text else text
    is_mostly_ascii = 4 * len(content.decode("ascii", "ignore")) > 3 * len(content)
    return text if is_mostly_ascii and not _CONTROL.search(text) else None


def _contents(files: list[Path], launcher: Launcher, folder: Path) -> list[_Contents | None]:
    """The build's Python reads them, since we unpickle nothing of the user's."""
    if not files:
        return []
    listed, environment = folder / "saved.json", launcher.environment
    listed.write_text(json.dumps(list(map(str, files))), encoding="ascii")
    done = processes.run(
        [environment.python, "-S", "-m", "torchmatrix.probe.saved.listing", listed],
        variables=environment.variables([launcher.probe]),
        folder=folder,
        timeout=_SECONDS_TO_READ,
    )
    if done.returncode:
        return []
    return msgspec.json.decode(listed.read_bytes(), type=list[_Contents | None])
