"""Give each run its site, and take from it what the user is to keep."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from torchmatrix.display.data import Json
from torchmatrix.environments.store import Store
from torchmatrix.errors import BadRequest
from torchmatrix.files import short_hash
from torchmatrix.protection.caches import cache_folders
from torchmatrix.protection.mirror import mirror_site
from torchmatrix.protection.overlay import OverlaySite, layers_for
from torchmatrix.protection.sandbox import can_confine
from torchmatrix.protection.site import Site, is_in
from torchmatrix.protection.survey import Survey, survey
from torchmatrix.text import at_most
from torchmatrix.usercode.launch.results import InPlace, Result, is_our_output, is_result
from torchmatrix.usercode.launch.turns import Turns
from torchmatrix.usercode.launch.usage import Usage

_MOST_NAMED = 5
_MARKS_OF_A_PROJECT = ("pyproject.toml", "setup.py", ".git")
_MEANS_VARIABLE = "TORCHMATRIX_PROTECTION"

Reader = Callable[[list[Result]], None]
_reader: ContextVar[Reader | None] = ContextVar("reader", default=None)


@contextlib.contextmanager
def results_to(reader: Reader) -> Iterator[None]:
    """In this block, `reader` gets what a run has written, before its site is removed."""
    before = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(before)


@dataclass
class Workspace:
    """Unless it `is_protected`, runs write in the user's folder, and it notes what they changed."""

    is_protected: bool = True
    allowed: Sequence[Path] = ()  # what a protected run may still write to
    script: Path | None = None  # it may lie outside the current folder's project
    projects: dict[Path, None] = field(default_factory=dict)  # further ones that are built
    skipped: dict[str, None] = field(default_factory=dict)  # commands that would install
    turns: Turns = field(default_factory=Turns)
    edited: dict[Path, Path] = field(default_factory=dict)  # files that runs get for the user's
    usage: Usage | None = None  # if set, checks note it, and further runs follow them
    _means: str = "none"
    _discarded: set[str] = field(default_factory=set)
    _linked: set[str] = field(default_factory=set)
    _touched: dict[str, str] = field(default_factory=dict)  # what first happened to each file
    _unchecked: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if os.environ.get(_MEANS_VARIABLE, "") not in ("", "mirror"):
            raise BadRequest(f"{_MEANS_VARIABLE} can only be `mirror`; unset it for the default")

    @property
    def where(self) -> str:
        return "on its own copy of your files" if self.is_protected else "in this folder"

    @property
    def keeps_runs_apart(self) -> bool:
        """Whether no run sees what another writes. All mirrors have one path, so they do not."""
        return self._means == "overlay" and not self.allowed

    @property
    def options(self) -> list[str]:
        """Those that ask another command for the same."""
        if not self.is_protected:
            return ["--no-scratch"]
        return [word for path in self.allowed for word in ("--allow-write", os.path.relpath(path))]

    @property
    def folders(self) -> list[Path]:
        """Those of the user's projects, the current one first."""
        return list(dict.fromkeys([*map(_project_of, self._starts), *self.projects]))

    @property
    def _starts(self) -> list[Path]:
        return [Path.cwd(), *([self.script.resolve().parent] if self.script else [])]

    @contextlib.contextmanager
    def site(self, store: Store) -> Iterator[Site]:
        starts, projects = self._starts, self.folders
        reader = _reader.get()
        direct = self.allowed if self.is_protected else projects[:1]
        in_place = InPlace(direct if reader else ())
        with self._site(store, projects, starts) as site:
            yield site
            if reader:
                written = [Result(*pair) for pair in site.written().items()] + in_place.written()
                reader([one for one in written if is_result(one.path, [*direct, *projects])])

    @contextlib.contextmanager
    def _site(self, store: Store, projects: list[Path], starts: list[Path]) -> Iterator[Site]:
        writable = [store.root.resolve(), *self.allowed]
        with contextlib.ExitStack() as stack:
            if not self.is_protected:
                before = survey(projects[0])
                stack.callback(lambda: self._compare(projects[0], before, survey(projects[0])))
                yield Site(stack.enter_context(store.scratch()))
            elif not os.environ.get(_MEANS_VARIABLE) and (
                layers := layers_for(projects, store.scratch)
            ):
                self._means = "overlay"
                yield OverlaySite(stack.enter_context(store.scratch()).resolve(), writable, layers)
            else:
                self._means = "mirror" if can_confine() else "mirror, in Python alone"
                # Every mirror has the same path, so that what a run prints of it stays the same.
                name = f"copy-{short_hash(projects[0])}"
                stack.enter_context(store.exclusively(f"turn-{name}"))
                scratch = stack.enter_context(store.scratch(name)).resolve()
                yield stack.enter_context(mirror_site(scratch, writable, projects, starts))

    def collect(
        self, site: Site, reports: Sequence[tuple[Path, str]], given: Sequence[Path] = ()
    ) -> None:
        """Hand over the `reports`, and what is new in a cache. The `given` files were ours."""
        project = _project_of(Path.cwd())
        caches = [cache for cache in cache_folders() if not project.is_relative_to(cache)]
        self._linked.update(map(os.path.relpath, site.linked))
        for path, file in site.written().items():
            is_report = any(path.parent == at and fnmatchcase(path.name, n) for at, n in reports)
            if is_report or (is_in(path, caches) and not os.path.lexists(path)):
                with contextlib.suppress(*([] if is_report else [OSError])):
                    _hand_over(file, path)
            elif path.is_relative_to(project) and path not in given and not _is_a_tools(path):
                self._discarded.add(os.path.relpath(path))

    def notes(
        self, how_to_install: str = "--with adds a package.", *, with_discarded: bool = True
    ) -> list[str]:
        notes = []
        if self.skipped:
            commands = _some([f"`{command}`" for command in self.skipped])
            notes.append(f"Not run, as it could alter a build: {commands}. {how_to_install}")
        if self._discarded and with_discarded:
            notes.append(
                f"Written only to the run's own copy: {_some(sorted(self._discarded))}. "
                "--allow-write PATH or --no-scratch keeps such files."
            )
        if self._means.endswith("alone"):
            notes.append(
                "This system cannot confine a process. Your files are safe from Python and torch, "
                "but another program can reach them by a link or an absolute path."
            )
        if done := [f"{how} {_some(names)}" for how, names in self._by_fate().items() if names]:
            notes.append(f"Files: the runs {'; '.join(done)}.")
        if self._unchecked:
            notes.append(f"Too large to check for changed files: {_some(sorted(self._unchecked))}.")
        return notes

    def as_data(self) -> Json:
        more = {
            "protection": self._means,
            "discarded": sorted(self._discarded),
            "unchecked": sorted(self._unchecked),
            "linked": sorted(self._linked),
        }
        return {"files": self._by_fate() | more, "skipped_commands": list(self.skipped)}

    def _compare(self, root: Path, before: Survey, after: Survey) -> None:
        unlisted = {*before.crowded, *after.crowded}
        self._unchecked |= {os.path.relpath(root / name) for name in unlisted}
        for name in before.files.keys() | after.files.keys():
            old, new = before.files.get(name), after.files.get(name)
            if old and new:
                is_same = (old.st_mtime_ns, old.st_size) == (new.st_mtime_ns, new.st_size)
                fate = None if is_same or is_our_output(new) else "changed"
            else:
                is_listed = unlisted.isdisjoint(["", *map(str, PurePosixPath(name).parents)])
                fate = ("removed" if old else "created") if is_listed else None
            if fate:
                self._touched.setdefault(os.path.relpath(root / name), fate)

    def _by_fate(self) -> dict[str, list[str]]:
        return {
            fate: sorted(name for name, how in self._touched.items() if how == fate)
            for fate in ("created", "changed", "removed")
        }


def _project_of(start: Path) -> Path:
    """The nearest folder that is marked as a project, short of the home folder. Else this one."""
    for folder in [start, *start.parents[:-1]]:
        if folder == Path.home():
            break
        if any((folder / mark).exists() for mark in _MARKS_OF_A_PROJECT):
            return folder
    return start


def _hand_over(file: Path, path: Path) -> None:
    """Whole or not at all, also from another disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        shutil.move(file, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _is_a_tools(path: Path) -> bool:
    return not {".pytest_cache", ".hypothesis", ".git"}.isdisjoint(path.parts)


def _some(names: list[str]) -> str:
    return ", ".join(at_most(names, _MOST_NAMED))
