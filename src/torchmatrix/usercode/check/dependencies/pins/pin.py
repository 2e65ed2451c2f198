"""One package that one file asks for."""

import enum
import os
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

PYTHON = "python"  # the name under which the interpreter is pinned


class Style(enum.Enum):
    """How a pin is spelled, and so how it is moved."""

    STANDARD = "standard"  # `==1.13.1`
    POETRY = "poetry"  # `^1.13`
    CONDA = "conda"  # `=1.13.1=py3.9_0`
    BARE = "bare"  # `3.9`
    ADDRESS = "address"  # of a wheel, a repository or a folder
    LOCK = "lock"  # only the tool that wrote it can move it, since it has hashes


@dataclass(frozen=True)
class Pin:
    """`span` holds the columns, on `line`, of all that follows the name and limits the version."""

    name: str
    specifier: str  # in the standard's terms, and with no local label
    file: Path
    line: int
    span: tuple[int, int]
    style: Style
    label: str | None = None  # the `cu117` of `1.13.1+cu117`
    marker: str | None = None
    index: str | None = None  # the one that the file names for this package
    is_direct: bool = False  # it comes from an address, a folder or a channel, and no index

    @property
    def is_lock(self) -> bool:
        return self.style is Style.LOCK

    @property
    def version(self) -> str | None:
        """The only one that it allows."""
        for one in SpecifierSet(self.specifier):
            if one.operator in ("==", "===") and is_version(one.version):
                return one.version
        return None

    @property
    def place(self) -> str:
        return f"{shown(self.file)}:{self.line}"

    @property
    def holds_here(self) -> bool:
        try:
            return not self.marker or Marker(self.marker).evaluate()
        except (ValueError, KeyError):  # it names an extra or a group
            return True

    def allows(self, version: Version | str) -> bool:
        return SpecifierSet(self.specifier).contains(str(version), prereleases=True)


@dataclass
class Pins:
    """Those of one project, in the order in which to believe them."""

    pins: list[Pin] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)  # which replace the user's own
    extra_indexes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # each with its reason

    def of(self, name: str) -> list[Pin]:
        """Those for this machine come first."""
        return sorted((p for p in self.pins if p.name == name), key=lambda p: not p.holds_here)


def is_version(text: str) -> bool:
    try:
        return bool(Version(text))
    except InvalidVersion:
        return False


def shown(path: Path) -> str:
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another drive
        return str(path)
