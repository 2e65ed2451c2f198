"""What keeps one release of a package from working beside one release of torch."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix import __version__
from torchmatrix.builds.build import usual_python
from torchmatrix.builds.listing import recall, remember
from torchmatrix.builds.spec import minor_of
from torchmatrix.corpus.apis.table import ApiTable
from torchmatrix.files import hash_of_files, short_hash
from torchmatrix.usercode.check.dependencies.importing.execution import (
    PLACEHOLDER,
    Outcome,
    follow_imports,
)
from torchmatrix.usercode.check.dependencies.importing.outside import World
from torchmatrix.usercode.check.dependencies.importing.sources import Sources, Trees
from torchmatrix.usercode.check.dependencies.packages import Contents, Package

REQUIRES, IMPORT, COMPILED, DISABLES = "requires", "import", "compiled", "disables"
_MOST_LIBRARIES = 6


class Obstacle(msgspec.Struct, frozen=True):
    """`detail` is a requirement, a name of torch's, or a compiled file."""

    reason: str
    detail: str
    is_certain: bool
    wants_newer_torch: bool = False
    at: str | None = None  # in the package


class Verdict(msgspec.Struct, frozen=True):
    """No obstacle is an all-clear only if there is no gap."""

    obstacle: Obstacle | None = None
    imports: list[str] = []
    gap: str | None = None


class Judge:
    """`installed` names all top-level modules beside the package, if they are known."""

    def __init__(
        self,
        package: Package,
        names: Sequence[str],
        table: ApiTable,
        start: str | None,
        installed: frozenset[str] | None = None,
    ) -> None:
        self.package, self.names, self.table = package, sorted(names), table
        self.start, self._installed = start, installed
        self._trees: Trees = {}

    def obstacle(self, release: str) -> Obstacle | None:
        if obstacle := unmet_requirement(self.package, release):
            return obstacle
        return self.verdict(release).obstacle if self.names else None

    def verdict(self, release: str) -> Verdict:
        """By its files alone, whatever its metadata asks for."""
        beside = self._installed and sorted(self._installed)
        asked = (self.package.key, self.names, release, self.start, beside, self.table.releases)
        if not (found := recall(key := f"verdict {short_hash(_method(), *asked)}", Verdict)):
            with self.package.contents() as contents:
                remember(key, found := self._judge(contents, release))
        return found

    def _judge(self, contents: Contents, release: str) -> Verdict:
        sources = Sources(contents.files, contents.read, self._trees)

        def follow(one: str) -> Outcome:
            return follow_imports(self.names, sources, World(self.table, one, self._finder(one)))

        outcome = follow(release)
        obstacle, gap = None, outcome.gap
        if (raised := outcome.raised) and raised.name:
            is_later = any(self.table.has(raised.name, one) for one in self._after(release))
            is_later &= not raised.what.endswith("only raises")
            obstacle = Obstacle(IMPORT, raised.what, outcome.is_certain, is_later, raised.at)
        elif raised:
            # Its own `raise` comes with torch only if another release gets past it.
            others = [self.start, self.table.releases[-1], self.table.releases[0]]
            passing = (o for o in others if o and getattr(follow(o).raised, "at", "") != raised.at)
            if other := next(passing, None):
                is_later = Version(other) > Version(release)
                reason, detail = IMPORT, f"it raises {raised.error}"
                if raised.error == PLACEHOLDER:
                    reason, detail = DISABLES, "`is_torch_available()` is false"
                obstacle = Obstacle(reason, detail, True, is_later, raised.at)
            else:
                gap = f"its import could not be followed past {raised.at}"
        if not (obstacle and obstacle.is_certain) and (file := self._compiled(contents, release)):
            obstacle = Obstacle(COMPILED, file, is_certain=False)
        return Verdict(obstacle, outcome.imports, gap)

    def _after(self, release: str) -> list[str]:
        return [one for one in self.table.releases if Version(one) > Version(release)]

    def _finder(self, release: str) -> Callable[[str], bool | None]:
        needed = self.package.metadata.needs(usual_python(Version(release)))

        def is_installed(module: str) -> bool | None:
            if module.lower().replace("_", "-") in needed:
                return True
            return None if self._installed is None else module in self._installed

        return is_installed

    def _compiled(self, contents: Contents, release: str) -> str | None:
        """A library that links to torch's, which keep their interface only within a minor."""
        is_same = self.start and minor_of(Version(self.start)) == minor_of(Version(release))
        if is_same or _has_upper_bound(torch_range(self.package, release)):
            return None
        files = [file for file in contents.files if re.search(r"\.(so|pyd|dylib)$", file)]
        linked = None
        for file in sorted(files, key=len)[:_MOST_LIBRARIES]:
            content = contents.read(file)
            if b"aoti_torch_" in content:  # the interface that torch keeps stable
                return None
            if re.search(rb"lib(torch\w*|c10)\.(so|dylib)|(torch_\w+|c10)\.dll", content):
                linked = linked or file
        return linked


def torch_range(package: Package, release: str) -> SpecifierSet:
    return package.metadata.needs(usual_python(Version(release))).get("torch", SpecifierSet())


def unmet_requirement(package: Package, release: str) -> Obstacle | None:
    wanted, final = torch_range(package, release), Version(Version(release).base_version)
    unmet = [one for one in wanted if not one.contains(final)]
    if not unmet:
        return None
    is_later = any(
        Version(one.version.removesuffix(".*")) >= final
        for one in unmet
        if one.operator not in ("<", "!=")
    )
    return Obstacle(REQUIRES, f"torch{wanted}", True, is_later)


def _has_upper_bound(wanted: SpecifierSet) -> bool:
    return bool(wanted) and not wanted.contains("999")


@functools.cache
def _method() -> str:
    """What a remembered verdict was worked out by."""
    here = Path(__file__)
    return __version__ + hash_of_files([here, *sorted(here.with_name("importing").glob("*.py"))])
