"""The packages in the user's environment, read from their files. None is imported."""

import csv
import functools
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from torchmatrix.errors import BadRequest
from torchmatrix.text import decode
from torchmatrix.usercode.check.dependencies.pins.pin import is_version
from torchmatrix.usercode.check.dependencies.pins.reading import folders_of_project

_RECORD = re.compile(r"([\w.]+)-(\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info")
_SITES = ("lib/python*/site-packages", "Lib/site-packages", "lib/python*/dist-packages")


@dataclass(frozen=True)
class Installed:
    """One package, by the folder that describes it."""

    name: str
    version: str
    record: Path

    @property
    def is_direct(self) -> bool:
        """Whether it is private, or came from an address or a folder, as conda's all seem to."""
        if "Classifier: Private ::" in self.read("METADATA"):
            return True
        return bool(self.read("direct_url.json")) and self.read("INSTALLER").strip() != "conda"

    @functools.cached_property
    def files(self) -> list[str]:
        return [row[0] for row in csv.reader(self.read("RECORD").splitlines()) if row]

    def provides(self, module: str) -> bool:
        is_recorded = re.search(rf"(?m)^{re.escape(module)}(/|\.py,)", self.read("RECORD"))
        return bool(is_recorded) or module in self.read("top_level.txt").split()

    def read(self, name: str) -> str:
        try:
            return decode((self.record / name).read_bytes())
        except OSError:
            return ""


@dataclass(frozen=True)
class Site:
    """The folders from which one environment imports."""

    prefix: Path
    folders: tuple[Path, ...]

    @functools.cached_property
    def packages(self) -> dict[str, Installed]:
        found: dict[str, Installed] = {}
        for record in (path for folder in self.folders for path in sorted(folder.glob("*-info"))):
            if (match := _RECORD.fullmatch(record.name)) and is_version(match[2]):
                name = canonicalize_name(match[1])
                found.setdefault(name, Installed(name, match[2], record))
        return found

    @functools.cached_property
    def modules(self) -> frozenset[str] | None:
        """All that it can import. None if some are installed as links to other folders."""
        names = [path.name for folder in self.folders for path in folder.iterdir()]
        if any(re.match(r"__editable__|.*\.egg(-link)?$|easy-install", name) for name in names):
            return None
        return frozenset(name.partition(".")[0] for name in names)

    @property
    def python(self) -> str | None:
        found = (re.fullmatch(r"python(3\.\d+)t?", one.parent.name) for one in self.folders)
        return next((match[1] for match in found if match), None)

    def owner_of(self, module: str) -> Installed | None:
        """The package that installed this top-level module."""
        if not any((f / name).exists() for f in self.folders for name in (module, f"{module}.py")):
            return None
        likeliest = sorted(
            self.packages.values(), key=lambda one: module[:4].lower() not in one.name
        )
        return next((one for one in likeliest if one.provides(module)), None)


def find_site(folder: Path, python: str | None = None) -> Site | None:
    """That of `python`, or else the first of the usual environments that has torch."""
    if python is None:
        sites = map(_site_at, dict.fromkeys(_usual_prefixes(folder)))
        return next((site for site in sites if "torch" in site.packages), None)
    path = Path(python).expanduser()
    if not path.is_dir():
        path = Path(shutil.which(python) or path)
    if not path.exists():
        raise BadRequest(f"--python {python} does not exist; give the path of an interpreter")
    return _site_at(path.absolute() if path.is_dir() else _prefix_of(path))


def library_of(file: Path) -> str | None:
    """`timm 0.4.12` for a file that was installed with it."""
    for top in (file.absolute(), *file.absolute().parents):
        if top.parent.name in ("site-packages", "dist-packages"):
            owner = Site(top.parent, (top.parent,)).owner_of(top.name.removesuffix(".py"))
            return f"{owner.name} {owner.version}" if owner else None
    return None


def _usual_prefixes(folder: Path) -> Iterator[Path]:
    if os.environ.get("VIRTUAL_ENV"):
        yield Path(os.environ["VIRTUAL_ENV"])
    yield from (one / name for one in folders_of_project(folder) for name in (".venv", "venv"))
    if os.environ.get("CONDA_PREFIX"):
        yield Path(os.environ["CONDA_PREFIX"])
    yield Path(sys.prefix)
    for one in os.get_exec_path():
        if found := shutil.which("python", path=one) or shutil.which("python3", path=one):
            yield _prefix_of(Path(found))


def _prefix_of(python: Path) -> Path:
    folder = python.absolute().parent  # not resolved, since a link leads out of the environment
    return folder.parent if folder.name in ("bin", "Scripts") else folder


def _site_at(prefix: Path) -> Site:
    folders = [folder for pattern in _SITES for folder in sorted(prefix.glob(pattern))]
    settings = prefix / "pyvenv.cfg"
    text = decode(settings.read_bytes()) if settings.is_file() else ""
    home = re.search(r"(?m)^home *= *(.+?)\s*$", text)
    if home and re.search(r"(?i)include-system-site-packages *= *true", text):
        base = _prefix_of(Path(home[1], "python"))
        folders += [folder for pattern in _SITES for folder in sorted(base.glob(pattern))]
    return Site(prefix, tuple(folders))
