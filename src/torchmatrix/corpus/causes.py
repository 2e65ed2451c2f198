"""Changes of cases, the causes that they share, and their JSON."""

from collections import defaultdict
from collections.abc import Iterable

from packaging.version import Version

from torchmatrix.changes.change import Change
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.ranges import Range
from torchmatrix.changes.releases import Boundary
from torchmatrix.display.data import Json
from torchmatrix.probe.cases import Case
from torchmatrix.probe.observation import Observation
from torchmatrix.results.format import Results

CaseChange = Change[Case, Results]
CaseRange = Range[Results, Observation]


def declared_causes(case: Case, boundary: Boundary) -> tuple[str, ...]:
    declared = sorted((Version(version), cause) for version, cause in case.causes.items())
    return tuple(dict.fromkeys(cause for version, cause in declared if boundary.holds(version)))


def group_by_cause(changes: Iterable[CaseChange]) -> list[list[CaseChange]]:
    """Group changes by their cause, each group led by its worst, most typical case.

    The worst come first; within a kind, those with most bug threads, then with most cases.
    """
    groups: dict[tuple[str, str], list[CaseChange]] = defaultdict(list)
    for change in changes:
        about_an_api = change.kind in (Kind.ADDED, Kind.REMOVED, Kind.WORDING)
        fallback = change.sentence if about_an_api else change.case.family
        groups[change.cause or fallback, change.after.build.version].append(change)
    for group in groups.values():
        group.sort(key=lambda change: (change.kind.rank, _oddness(change.case), change.case.id))
    return sorted(
        groups.values(),
        key=lambda group: (
            group[0].kind.rank,
            -len({change.case.family for change in group if change.case.sources}),
            -len({change.case.family for change in group}),
            group[0].after.build.release,
            group[0].case.id,
        ),
    )


def _oddness(case: Case) -> tuple[bool, float]:
    """The case that people meet is one that they keep reporting, or else a short one."""
    return len(case.sources) < 2, case.length / (1 + len(case.sources))


def change_data(change: CaseChange) -> Json:
    return {"case": change.case.id, "title": change.case.title} | change.as_data()


def changes_data(changes: list[CaseChange]) -> list[Json]:
    return [change_data(change) for group in group_by_cause(changes) for change in group]
