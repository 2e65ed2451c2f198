"""A finding whose two sides are known only by their releases, so that no results are read."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix.builds.build import Build
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.corpus.firings import Firing
from torchmatrix.usercode.check.findings import Finding, finding_at


@dataclass(frozen=True)
class _Release:
    build: Build
    device: str = "cpu"
    has_measurements: bool = True


def finding_between(
    firing: Firing, kind: Kind, before: str, after: str, reached: Sequence[str]
) -> Finding:
    """On the way back, `before` is the newer of the two."""
    return finding_at(firing, kind, *_sides_and_label(before, after), reached)


@functools.cache
def _sides_and_label(before: str, after: str) -> tuple[tuple[_Release, _Release], str]:
    old, new = (_Release(Build(release, "any", "pypi", "3", "any")) for release in (before, after))
    return (old, new), known_releases(()).boundary(*sorted((before, after), key=Version))
