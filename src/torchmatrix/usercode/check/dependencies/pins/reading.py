"""Which files of a project hold its pins."""

from collections.abc import Callable, Iterator
from pathlib import Path

from torchmatrix.errors import BadRequest
from torchmatrix.usercode.check.dependencies.pins import lists, locks, projects
from torchmatrix.usercode.check.dependencies.pins.pin import Pins, shown
from torchmatrix.usercode.check.dependencies.pins.sheet import Sheet

Reader = Callable[[Sheet], list[Path] | None]  # it returns the files that this one includes

_LOCKS: dict[str, Reader] = {
    **dict.fromkeys(["uv.lock", "poetry.lock", "pdm.lock"], locks.read_toml_lock),
    **dict.fromkeys(["pylock.toml", "pylock.*.toml"], locks.read_toml_lock),
    "Pipfile.lock": locks.read_pipenv_lock,
}
# In the order in which to believe them.
_FILES: dict[str, Reader] = {
    **_LOCKS,
    "requirements.txt": lists.read_requirements,
    "pyproject.toml": projects.read_pyproject,
    "Pipfile": projects.read_pipfile,
    "setup.cfg": projects.read_setup_cfg,
    "setup.py": projects.read_setup_py,
    **dict.fromkeys(["environment.y*ml", "env*.y*ml", "*env.y*ml"], lists.read_conda),
    **dict.fromkeys(["*environment*.y*ml", "conda*.y*ml"], lists.read_conda),
    **dict.fromkeys(["*[Rr]equirement*.txt", "*requirements*.in"], lists.read_requirements),
    **dict.fromkeys(["requirements*.lock", "constraints*.txt"], lists.read_requirements),
    **dict.fromkeys(["requirements/*.txt", "requirements/*.in"], lists.read_requirements),
    ".python-version": projects.read_python_version,
}


def read_pins(folder: Path) -> Pins:
    """Those of the nearest folder that has any, and of a lock file above it, as in a workspace."""
    found, seen = Pins(), set[Path]()
    for one in folders_of_project(folder):
        for pattern, reader in (_LOCKS if found.pins else _FILES).items():
            for file in filter(Path.is_file, sorted(one.glob(pattern))):
                _read(file, reader, found, seen)
        if any(pin.is_lock for pin in found.pins):
            break
    found.pins.sort(key=lambda pin: not pin.is_lock)
    return found


def folders_of_project(start: Path) -> Iterator[Path]:
    """From `start` up to its repository's root. Outside of one, up to the current folder."""
    start = start.resolve()
    folders = [start, *start.parents] if start.is_dir() else list(start.parents)
    roots = (one for one in folders if (one / ".git").exists())
    top = next(roots, Path.cwd() if Path.cwd() in folders else folders[0])
    yield from folders[: folders.index(top) + 1]


def _read(file: Path, reader: Reader, found: Pins, seen: set[Path]) -> None:
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    try:
        included = reader(Sheet(file, found)) or []
    except (BadRequest, ValueError, RecursionError) as error:
        found.unread.append(f"{shown(file)}: {error}")
    except (LookupError, TypeError, AttributeError):
        found.unread.append(f"{shown(file)}: it is not laid out as such a file is")
    else:
        for other in included:
            _read(other, lists.read_requirements, found, seen)
