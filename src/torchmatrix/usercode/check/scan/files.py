"""The files of a project that are to be read."""

import ast
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from torchmatrix.errors import BadRequest
from torchmatrix.files import head_of, read_text
from torchmatrix.protection.survey import entries_of, is_of_a_tool
from torchmatrix.source.modules import own_module
from torchmatrix.source.names import imported_name
from torchmatrix.source.trees import nodes_of, parent_of, parsed

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".pyw", ".ipynb")
_OF_CPP = (".cpp", ".cc", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".mm")
_INCLUDES_TORCH = re.compile(rb'(?m)^\s*#\s*include\s*[<"](?:torch|ATen|c10|TH|THC)/')
_HOLDS_INCLUDES = 8000  # bytes
_HOLD_SCRIPTS = ("bin", "scripts", "tools")
_COPIES = {
    ".ipynb_checkpoints",
    ".eggs",
    "__pypackages__",
    "dist-packages",
    ".svn",
    ".dvc",
    ".pixi",
}

Patterns = tuple[Path, "GitIgnoreSpec"]  # with the folder that they start from


@dataclass
class Listing:
    """What a walk has found. All paths are absolute."""

    sources: list[Path] = field(default_factory=list)
    saved: list[Path] = field(default_factory=list)
    unlisted: list[Path] = field(default_factory=list)  # folders that cannot be read
    ignored: list[Path] = field(default_factory=list)  # sources that git does not keep
    extensions: list[Path] = field(default_factory=list)  # C++ that includes torch's headers
    excluded: int = 0


def patterns_of(lines: Iterable[str], folder: Path) -> Patterns:
    from pathspec import GitIgnoreSpec  # one file needs none, and starts sooner

    def is_valid(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except Exception:  # git, too, passes over a line that it cannot read
            return False

    return folder, GitIgnoreSpec.from_lines(list(filter(is_valid, lines)))


def is_matched(path: Path, patterns: Sequence[Patterns], *, is_folder: bool = False) -> bool:
    """As in git, the innermost list that says anything decides."""
    for folder, spec in reversed(patterns):
        if path != folder and path.is_relative_to(folder):
            name = path.relative_to(folder).as_posix() + "/" * is_folder
            if (is_in := spec.check_file(name).include) is not None:
                return is_in
    return False


def is_excluded(file: Path, patterns: Sequence[Patterns]) -> bool:
    """For a file that no walk has led to."""
    folders = (is_matched(one, patterns, is_folder=True) for one in file.parents)
    return is_matched(file, patterns) or any(folders)


def list_folders(
    folders: Iterable[Path], excluded: Sequence[Patterns], may_be_saved: Callable[[str], bool]
) -> Listing:
    """Saved files are listed also where git ignores them, as it does most."""
    listing, seen = Listing(), set()
    for top in folders:
        above = _ignored_from_above(top)
        # A folder that is asked for is read, whatever its repository thinks of it.
        pending = [(top, [] if is_matched(top, above, is_folder=True) else above, False)]
        while pending:
            folder, ignored, is_hidden = pending.pop()
            if (entries := entries_of(folder, None)) is None:
                listing.unlisted += [] if is_hidden else [folder]
                continue
            is_foreign = is_of_a_tool(folder, entries) or folder.name in _COPIES
            if (real := folder.resolve()) in seen or (is_foreign and folder != top):
                continue
            seen.add(real)
            ignored = ignored if is_hidden else [*ignored, *_ignore_file(folder, ".gitignore")]
            for entry in entries:
                is_folder = _is_folder(entry, top)
                is_source = not is_folder and _is_source(entry, is_hidden)
                is_cpp = not is_hidden and entry.name.endswith(_OF_CPP)
                if not (is_folder or is_source or is_cpp or may_be_saved(entry.path)):
                    continue
                if is_matched(path := Path(entry.path), excluded, is_folder=is_folder):
                    listing.excluded += 1
                elif is_folder:
                    hides = is_hidden or is_matched(path, ignored, is_folder=True)
                    pending.append((path, ignored, hides))
                elif is_cpp:
                    listing.extensions += (
                        [path] if _INCLUDES_TORCH.search(head_of(path, _HOLDS_INCLUDES)) else []
                    )
                elif not is_source:
                    listing.saved.append(path)
                elif is_hidden or is_matched(path, ignored):
                    listing.ignored.append(path)
                else:
                    listing.sources.append(path)
    tracked = _tracked(listing.ignored)
    listing.ignored = sorted(set(listing.ignored) - tracked)
    listing.sources = _once_each([*listing.sources, *tracked])
    listing.saved = _once_each(listing.saved)
    return listing


def is_script(file: Path) -> bool:
    first = head_of(file, 200).partition(b"\n")[0]
    return first.startswith(b"#!") and b"python" in first


def with_what_they_import(files: Iterable[Path]) -> list[Path]:
    """The files, and all modules of the project that any of their lines can import."""
    found = list(dict.fromkeys(files))
    known = set(found)
    for file in found:
        root = parsed(file).root
        for alias in nodes_of(root, ast.alias) if root else ():
            is_plain = isinstance(parent_of(alias), ast.Import)
            name = alias.name if is_plain else imported_name(alias)
            for end in [*(i for i, sign in enumerate(name) if sign == "." and i), len(name)]:
                module = (own_module(name[:end], file) or [file])[0]
                if module.suffix == ".py" and module not in known:
                    known.add(module)
                    found.append(module)
    return found


def shown(path: Path | str) -> str:
    """From the current folder, where that is on the same drive."""
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:
        return str(path)


def _is_source(entry: os.DirEntry[str], is_hidden: bool) -> bool:
    """A file with no suffix is opened only where a script is likely, since data can be vast."""
    if "." in entry.name or is_hidden:
        return entry.name.lower().endswith(SUFFIXES) and not entry.name.startswith("._")
    path = Path(entry.path)
    return (path.parent.name in _HOLD_SCRIPTS or os.access(path, os.X_OK)) and is_script(path)


def _tracked(ignored: Sequence[Path]) -> set[Path]:
    """Git keeps a file that was added before its pattern, or by force."""
    roots = set(filter(None, map(_repository_of, {file.parent for file in ignored})))
    return {file for root in roots for file in _ignored_in_index(root)}.intersection(ignored)


def _ignored_in_index(root: Path) -> list[Path]:
    import subprocess  # most checks need none

    # A repository's own settings could name a program as its monitor.
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-zci", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return []
    return [root / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name]


def _repository_of(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


def _is_folder(entry: os.DirEntry[str], top: Path) -> bool:
    """A link is followed only out of the project, and only to a package: data can be vast."""
    try:
        if not entry.is_symlink():
            return entry.is_dir()
        is_inside = Path(entry.path).resolve().is_relative_to(top.resolve())
        return not is_inside and Path(entry.path, "__init__.py").is_file()
    except (OSError, RuntimeError):
        return False


def _once_each(files: list[Path]) -> list[Path]:
    """A link to another of them adds nothing."""
    links = {file for file in files if file.is_symlink()}
    others = {os.path.realpath(file) for file in files if file not in links} if links else set()
    return sorted(f for f in files if not (f in links and os.path.realpath(f) in others))


def _ignored_from_above(folder: Path) -> list[Patterns]:
    around, root = [folder, *folder.parents], _repository_of(folder)
    above = reversed(around[1 : around.index(root) + 1]) if root else ()
    private = _ignore_file(root, ".git/info/exclude") if root else []
    return [*private, *(found for one in above for found in _ignore_file(one, ".gitignore"))]


def _ignore_file(folder: Path, name: str) -> list[Patterns]:
    try:
        text = read_text(folder / name) if (folder / name).is_file() else ""
    except (BadRequest, OSError):
        return []
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    return [patterns_of(lines, folder)] if lines else []
