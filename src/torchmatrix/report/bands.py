"""A history as labelled bands, and the columns of releases that they lie under."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from torchmatrix.builds.spec import minor_of
from torchmatrix.changes.difference_text import first_differing_key
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.observation_text import is_zeros, show_value
from torchmatrix.changes.releases import Releases
from torchmatrix.changes.sequences import first_difference
from torchmatrix.changes.series import StoredSeries
from torchmatrix.corpus.causes import CaseChange, CaseRange
from torchmatrix.corpus.history import CaseHistory
from torchmatrix.probe.equality import (
    same_but_for_warnings,
    same_but_for_wording,
    same_event,
    warnings_of,
)
from torchmatrix.probe.observation import Event, Observation, is_measured

_TONES = ("first", "second", "third", "fourth")


@dataclass(eq=False)
class Band:
    """Releases in a row on which a case does the same, in any wording."""

    start: int  # the place of its first release in the series
    change: CaseChange | None  # what begins it
    ranges: list[CaseRange] = field(default_factory=list)
    span: str = ""
    label: str = ""
    tone: str = ""  # bands that behave alike share one

    @property
    def observation(self) -> Observation:
        return self.ranges[0].observation

    @property
    def measured(self) -> bool:
        return is_measured(self.observation)

    @property
    def ran(self) -> bool:
        return self.measured and self.observation["outcome"] != "unavailable"

    @functools.cached_property
    def versions(self) -> list[str]:
        return [version for found in self.ranges for version in found.versions]

    @property
    def end(self) -> int:
        return self.start + len(self.versions)


@dataclass
class Column:
    """One minor release in a matrix, or those of its patches that agree."""

    minor: str
    versions: list[str]
    after_gap: bool  # a minor release before it is missing from the series
    split: bool = False  # its minor has another column

    @property
    def patches(self) -> str:
        """Its patch numbers, such as `.0–2`."""
        first, last = (self.versions[i].removeprefix(self.minor) for i in (0, -1))
        return first if first == last else f"{first}–{last.lstrip('.')}"


class Columns:
    """The columns of one matrix: a minor release each, split where its patches differ."""

    def __init__(self, series: StoredSeries, edges: frozenset[int], releases: Releases) -> None:
        self.all: list[Column] = []
        self._place: list[int] = []  # of each release's column
        for index, member in enumerate(series.members):
            release = member.build.release
            previous = series.members[index - 1].build.release if index else release
            minor = minor_of(release)
            if not index or index in edges or minor != minor_of(previous):
                self.all.append(Column(minor, [], not releases.are_neighbours(previous, release)))
            self.all[-1].versions.append(member.build.version)
            self._place.append(len(self.all) - 1)
        for left, right in pairwise(self.all):
            if left.minor == right.minor:
                left.split = right.split = True

    def under(self, band: Band) -> range:
        return range(self._place[band.start], self._place[band.end - 1] + 1)


_columns = functools.lru_cache(maxsize=512)(Columns)


def columns_of(series: StoredSeries, bands: Iterable[Band], releases: Releases) -> Columns:
    """Most cases split no minor release, so they share theirs."""
    minors = _minors(series)
    inside = (b.start for b in bands if b.start and minors[b.start - 1] == minors[b.start])
    return _columns(series, frozenset(inside), releases)


@functools.lru_cache(maxsize=16)
def _minors(series: StoredSeries) -> list[str]:
    return [minor_of(member.build.release) for member in series.members]


def bands_of(history: CaseHistory) -> list[Band]:
    changes = {change.after: change for change in history.changes}
    bands: list[Band] = []
    start = 0
    for found in history.ranges:
        change = changes.get(found.members[0])
        if change and change.kind is Kind.WORDING:
            change = None
        if change or not (bands and _continues(bands[-1], found)):
            bands.append(Band(start, change))
        bands[-1].ranges.append(found)
        start += len(found.members)
    distinct: list[Observation] = []
    for seen in (band.observation for band in bands if band.observation["outcome"] == "returned"):
        if not any(same_but_for_warnings(seen, other) for other in distinct):
            distinct.append(seen)
    for band in bands:
        band.span = history.releases.span(band.versions)
        band.tone, band.label = _look(band.observation, distinct)
    return bands


def _continues(band: Band, found: CaseRange) -> bool:
    last = band.ranges[-1].observation
    return band.measured and found.measured and same_but_for_wording(last, found.observation)


def _look(seen: Observation, distinct: Sequence[Observation]) -> tuple[str, str]:
    """A band's tone and label. `distinct` holds each way in which the case runs to its end."""
    outcome = seen["outcome"]
    if not is_measured(seen):
        return "gap", "not measured"
    if outcome == "unavailable":
        return "absent", "unavailable"
    if outcome == "crashed":
        return "fails", "crashes"
    warns = ", warns" if warnings_of(seen) else ""
    if outcome == "raised":
        return "fails", f"raises {seen['error']['type']}{warns}"
    index = next(i for i, other in enumerate(distinct) if same_but_for_warnings(seen, other))
    others = [other.get("events", []) for i, other in enumerate(distinct) if i != index]
    # The first thing that tells these events from each of the others.
    marks = dict.fromkeys(_difference(distinct[index].get("events", []), other) for other in others)
    label = "; ".join(marks) if others else "runs"
    return _TONES[index % len(_TONES)], label + warns


def _difference(events: list[Event], other: list[Event]) -> str:
    names, theirs = ([event["name"] for event in run] for run in (events, other))
    for name in sorted({*names, *theirs}):
        if (number := names.count(name)) != theirs.count(name):
            if not number:
                return f"no {name}"
            return f"{name} ({number}x)" if name in theirs or number > 1 else f"{name} fires"
    if names != theirs:
        index = first_difference(names, theirs)
        return f"{names[index]} → {theirs[index]}"
    index = first_difference(events, other, same_event)
    ours = events[index]["values"]
    key = first_differing_key(ours, other[index]["values"])
    if key not in ours:
        return f"{key}: not observed"
    return f"{names[index] if key == 'value' else key}: {_brief(ours[key])}"


def _brief(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"tensor"}:
        return "zeros" if is_zeros(value) else show_value(value["tensor"])
    return show_value(value)
