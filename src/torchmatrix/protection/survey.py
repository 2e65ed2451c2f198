"""List the files of a project, in a time that does not grow with its data."""

import itertools
import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from torchmatrix.files import cache_folder

MOST_ENTRIES = 20_000
_MOST_IN_A_FOLDER = 2_000
_OF_TOOLS = {".git", ".hg", ".tox", ".nox", "node_modules", "site-packages"}
_OF_TOOLS |= {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


@dataclass
class Survey:
    """What a folder holds, by paths relative to it."""

    files: dict[str, os.stat_result] = field(default_factory=dict)  # links among them
    crowded: list[str] = field(default_factory=list)  # folders that were not listed


def survey(root: Path) -> Survey:
    """Breadth first, so that it is deep folders of data that are left over, and not the code."""
    found, waiting, room, ours = Survey(), deque([""]), MOST_ENTRIES, str(cache_folder())
    while waiting:
        folder = waiting.popleft()
        most = min(room, _MOST_IN_A_FOLDER) if folder else room
        entries = entries_of(root / folder, most) if most > 0 else None
        if entries is None:
            found.crowded.append(folder)
            room -= most // 10  # names alone are quick to read, but not free
            continue
        room -= len(entries)
        if folder and is_of_a_tool(root / folder, entries):
            continue
        for entry in sorted(entries, key=lambda entry: entry.name):
            name = f"{folder}/{entry.name}" if folder else entry.name
            if not entry.is_dir(follow_symlinks=False):
                try:
                    found.files[name] = entry.stat(follow_symlinks=False)
                except OSError:  # it has just gone
                    continue
            elif entry.name not in _OF_TOOLS and entry.path != ours:
                waiting.append(name)
    return found


def entries_of(
    folder: Path, most: int | None, *, is_partial: bool = False
) -> list[os.DirEntry[str]] | None:
    """None if it cannot be listed, or has more than `most`, unless those will do."""
    try:
        with os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, None if most is None else most + 1))
    except OSError:
        return None
    return entries if is_partial or most is None or len(entries) <= most else None


def is_of_a_tool(folder: Path, entries: list[os.DirEntry[str]]) -> bool:
    return folder.name in _OF_TOOLS or any(e.name in ("pyvenv.cfg", "conda-meta") for e in entries)
