"""A site for machines that allow no overlay: a mirror of the disk, made of copies and links.

/home/me/project is at <scratch>/home/me/project. The project's small files are copies. Its data,
and whatever lies beside it and beside each folder above it, are links, so `../data` is found.
probe/files/guard.py replaces a link before Python writes through it.
"""

import contextlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchmatrix.probe.files.links import in_original, link, mirrored
from torchmatrix.protection.caches import PLACE_VARIABLES
from torchmatrix.protection.sandbox import can_confine
from torchmatrix.protection.site import Site, files_unlike, is_in
from torchmatrix.protection.survey import entries_of, is_of_a_tool

# These keep a mirror within half a second.
_MOST_ENTRIES = 2_500
_LARGEST_COPIED = 4 * 10**6
_MOST_COPIED = 64 * 10**6
_ABSOLUTE_VALUE = re.compile(r"^(?P<key>[^/\\]*[=:])??(?P<path>(?:/|[A-Za-z]:[/\\]).*)", re.DOTALL)
_OF_THE_KERNEL = [Path("/dev"), Path("/proc"), Path("/sys")]


@dataclass
class MirrorSite(Site):
    """`temporary` is a short way to the mirror's temporary folder, as a socket's path needs."""

    temporary: Path | None = None
    _real: set[Path] = field(default_factory=set)  # folders that the mirror has of its own
    _room: int = _MOST_COPIED

    words_of_refusal = (
        r"Permission denied|Operation not permitted|cannot be opened|readonly database"
        r"|[Uu]nable to (?:synchronously )?(?:open|create)|Invalid cross-device link"
    )

    @property
    def root(self) -> Path:
        return self.scratch / "disk"

    def confinement(self) -> dict[str, Any]:
        return {"writable": list(map(str, self.writable))}

    def for_probe(self) -> dict[str, Any]:
        return self.confinement() | {"mirror": str(self.root), "is_confined": can_confine()}

    def variables(self) -> dict[str, str]:
        places = {name: os.environ[name] for name in PLACE_VARIABLES if name in os.environ}
        temporary = self.temporary or self.path(_temporary_folder())
        return (
            {name: self.argument(value) for name, value in places.items()}
            | dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(temporary))
            # Its compiled writer cannot replace a link.
            | {"HF_XET_CACHE": str(self.scratch / "xet"), "PWD": str(self.path(Path.cwd()))}
        )

    def path(self, original: Path) -> Path:
        return mirrored(original, self.root)

    def original(self, path: Path) -> Path:
        return in_original(path, self.root)

    def argument(self, text: str) -> str:
        """`/path`, `--out=/path` and `key=/path` lead into the mirror."""
        found = _ABSOLUTE_VALUE.match(text)
        if not found or found["path"].startswith("//") or "\n" in text:
            return text
        path = Path(found["path"])
        top = Path(*path.parts[:2])
        if top == top.parent or not os.path.exists(top) or is_in(path, _OF_THE_KERNEL):  # noqa: PTH110
            return text
        if is_in(path, self.writable) or not os.path.lexists(self.path(top)):
            return text
        slash = "/" if text.endswith("/") else ""
        return f"{found['key'] or ''}{self.path(path)}{slash}"

    def refuses(self, path: Path) -> bool:
        return not is_in(path, [*self.writable, *_OF_THE_KERNEL])

    def add(self, files: dict[Path, Path]) -> None:
        for path, file in files.items():
            self._open_up(path.parent)
            self.path(path).unlink(missing_ok=True)
            shutil.copy2(file, self.path(path), follow_symlinks=False)

    def written(self) -> dict[Path, Path]:
        anchors = {Path(folder.anchor) for folder in self._real}
        return {path: file for top in anchors for path, file in files_unlike(self.path(top), top)}

    def fill(self, projects: Sequence[Path], starts: Sequence[Path]) -> None:
        """`starts` are folders in the projects that the run needs of its own, however large."""
        others = [_temporary_folder(), Path.home().resolve()]
        wanted = [*projects, *starts, *others]
        self._real = {folder for path in wanted for folder in [path, *path.parents]}
        copied = {folder for folder in self._real if is_in(folder, projects)}
        copied |= self._smallest_trees(copied)
        self._real = {f for f in self._real | copied if f.is_dir() and not is_in(f, self.writable)}
        for folder in sorted(self._real):
            self._mirror(folder, with_copies=folder in copied)

    def _smallest_trees(self, tops: set[Path]) -> set[Path]:
        """A tree is taken whole or linked whole, since `rglob` passes over a link inside it."""
        inside = (entry for top in tops for entry in entries_of(top, _MOST_ENTRIES) or ())
        trees = [Path(entry.path) for entry in inside if entry.is_dir(follow_symlinks=False)]
        trees = [tree for tree in trees if tree not in tops and not is_in(tree, self.writable)]
        taken: set[Path] = set()
        room = _MOST_ENTRIES
        for most in (50, 500, _MOST_ENTRIES):
            patience = 4 * _MOST_ENTRIES  # names alone are quick to read, but not free
            for tree in sorted(set(trees) - taken):
                if patience > 0 and room > 0:
                    folders, size = _folders_below(tree, min(most, room), self.writable)
                    taken |= folders
                    room -= size if folders else 0
                    patience -= size
        return taken

    def _mirror(self, folder: Path, *, with_copies: bool) -> None:
        own = self.path(folder)
        own.mkdir(parents=True, exist_ok=True)
        real = {path.name for path in self._real if path.parent == folder}
        entries = entries_of(folder, None if with_copies else 2 * _MOST_ENTRIES, is_partial=True)
        with_copies = with_copies and len(entries or ()) <= _MOST_ENTRIES
        for entry in entries or ():
            if entry.name not in real and entry.name != "__pycache__":
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    self._mirror_entry(entry, f"{own}{os.sep}{entry.name}", with_copies)

    def _mirror_entry(self, entry: os.DirEntry[str], own: str, with_copies: bool) -> None:
        if entry.is_symlink():
            target = Path(os.path.realpath(entry))
            is_mirrored = target.parent in self._real and not is_in(target, self.writable)
            link(str(self.path(target) if is_mirrored else target), own)
            return
        size = entry.stat().st_size if with_copies and entry.is_file() else None
        # Python looks for a script's neighbours beside the target of a link.
        fits = size is not None and (
            size <= min(self._room, _LARGEST_COPIED) or entry.name.endswith(".py")
        )
        if fits and Path(entry.path) not in self.writable:
            shutil.copy2(entry, own)
            self._room -= size or 0
        else:
            link(entry.path, own)
            self.linked += [entry.path] if with_copies else []

    def _open_up(self, folder: Path) -> None:
        for step in [*reversed(folder.parents), folder]:
            if step not in self._real:
                if self.path(step).is_symlink():
                    self.path(step).unlink()
                self._mirror(step, with_copies=False)
                self._real.add(step)


@contextlib.contextmanager
def mirror_site(
    scratch: Path, writable: Sequence[Path], projects: Sequence[Path], starts: Sequence[Path]
) -> Iterator[MirrorSite]:
    site = MirrorSite(scratch, writable)
    site.fill(projects, starts)
    short = _temporary_folder() / f"tmp{uuid.uuid4().hex[:8]}"
    with contextlib.suppress(OSError):
        short.symlink_to(site.path(_temporary_folder()))
        site.temporary = short
    try:
        yield site
    finally:
        short.unlink(missing_ok=True)


def _folders_below(top: Path, most: int, writable: Sequence[Path]) -> tuple[set[Path], int]:
    """With the number of entries that were read. No folders, if there are more than `most`."""
    folders, pending, size = set(), [top], 0
    while pending:
        folder = pending.pop()
        entries = entries_of(folder, most - size)
        if entries is None:
            return set(), most
        if not is_of_a_tool(folder, entries) and folder not in writable:
            folders.add(folder)
            size += len(entries)
            pending += [Path(e.path) for e in entries if e.is_dir(follow_symlinks=False)]
    return folders, size


def _temporary_folder() -> Path:
    return Path(tempfile.gettempdir()).resolve()
