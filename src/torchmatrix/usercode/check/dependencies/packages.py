"""One release of a package, as it is installed or as a wheel holds it."""

import contextlib
import email.parser
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.builds import http
from torchmatrix.builds.listing import recall, remember
from torchmatrix.builds.wheels import Wheel
from torchmatrix.files import short_hash
from torchmatrix.text import decode
from torchmatrix.usercode.check.dependencies.index import Index, NotLookedUp, identity_of
from torchmatrix.usercode.check.dependencies.installed import Installed

_LARGEST_FILE = 8 * 10**6  # a library names what it links to near its start


@dataclass(frozen=True)
class Contents:
    """A package's files, by their paths in `site-packages`."""

    files: list[str]
    read: Callable[[str], bytes]


class Metadata(msgspec.Struct, frozen=True):
    """What can be told of a package without its code."""

    requires: list[str]
    mentions_torch: bool
    modules: list[str]  # at the top level

    def needs(self, python: str) -> dict[str, SpecifierSet]:
        """What is installed with it when no extra is asked for."""
        marks = {"extra": "", "python_version": python, "python_full_version": f"{python}.0"}
        found: dict[str, SpecifierSet] = {}
        for text in self.requires:
            with contextlib.suppress(ValueError, KeyError):
                one = Requirement(re.sub(r"(?<=\d)\+[\w.]+", "", text))  # with no local label
                if not one.marker or one.marker.evaluate(marks):
                    name = canonicalize_name(one.name)
                    found[name] = found.get(name, SpecifierSet()) & one.specifier
        return found


class Package(ABC):
    """`key` changes whenever its files do."""

    name: str
    version: Version
    key: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @abstractmethod
    def contents(self) -> contextlib.AbstractContextManager[Contents]: ...

    @abstractmethod
    def _read_metadata(self) -> Metadata: ...

    @functools.cached_property
    def metadata(self) -> Metadata:
        if not (found := recall(key := f"metadata of {self.key}", Metadata)):
            remember(key, found := self._read_metadata())
        return found


class InstalledPackage(Package):
    """In the user's environment."""

    def __init__(self, installed: Installed) -> None:
        self._installed, self._folder = installed, installed.record.parent
        self.name, self.version = installed.name, Version(installed.version)

    @functools.cached_property
    def key(self) -> str:  # type: ignore[override]
        """People do mend a library in place, so each file's time counts."""
        paths = [self._folder / file for file in self._files if file.endswith(".py")]
        changed = [path.stat().st_mtime_ns for path in paths if path.exists()]
        return short_hash(str(self._installed.record), changed)

    @contextlib.contextmanager
    def contents(self) -> Iterator[Contents]:
        yield Contents(self._files, self._read)

    @functools.cached_property
    def metadata(self) -> Metadata:
        return self._read_metadata()

    def _read_metadata(self) -> Metadata:
        text = self._installed.read("METADATA") or self._installed.read("PKG-INFO")
        return _metadata(text, self._files)

    @functools.cached_property
    def _files(self) -> list[str]:
        tops = self._installed.read("top_level.txt").split()
        walked = (path for top in tops for path in (self._folder / top).rglob("*.*"))
        return self._installed.files or [one.relative_to(self._folder).as_posix() for one in walked]

    def _read(self, file: str) -> bytes:
        try:
            with (self._folder / file).open("rb") as stream:
                return stream.read(_LARGEST_FILE)
        except OSError:
            return b""


class WheelPackage(Package):
    """On an index. Of its wheels, one for this machine and that Python is read if there is one."""

    def __init__(self, name: str, wheels: list[Wheel], index: Index, python: str) -> None:
        self._index = index
        self._wheel = max(
            wheels, key=lambda one: (one.fits(python), not http.is_remote(one.url), one.file)
        )
        self.name, self.version, self.key = name, self._wheel.release, identity_of(self._wheel)

    @contextlib.contextmanager
    def contents(self, *, whole: bool = True) -> Iterator[Contents]:
        with self._index.open(self._wheel, whole=whole) as archive:

            def read(file: str) -> bytes:
                self._index.check_time()
                with archive.open(file) as stream:
                    return stream.read(_LARGEST_FILE)

            yield Contents(archive.namelist(), read)

    def _read_metadata(self) -> Metadata:
        with self.contents(whole=False) as contents:
            for file in contents.files:
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", file):
                    return _metadata(decode(contents.read(file)), contents.files)
        raise NotLookedUp(f"{self._wheel.file} has no metadata")


def _metadata(text: str, files: list[str]) -> Metadata:
    headers = email.parser.HeaderParser().parsestr(text)
    tops = {re.split(r"[/.]", file)[0] for file in files if file.endswith((".py", ".so", ".pyd"))}
    mentions_torch = "torch" in text.lower() or any("torch" in file for file in files)
    return Metadata(headers.get_all("Requires-Dist", []), mentions_torch, sorted(tops))
