"""What the page of a case shows for one series."""

import difflib
import functools
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torchmatrix.builds.build import INTERPRETER
from torchmatrix.changes.observation_text import show_value
from torchmatrix.corpus.cards import Card, card_at_boundary
from torchmatrix.corpus.causes import CaseRange
from torchmatrix.corpus.history import CaseHistory, messages_of
from torchmatrix.files import shipped
from torchmatrix.probe.equality import (
    same_but_for_wording,
    same_value,
    tidy,
    unmatched_warnings,
    warnings_of,
)
from torchmatrix.probe.observation import Event, Message
from torchmatrix.report.bands import Band, Columns, columns_of

_HUES = 6


@dataclass(frozen=True)
class Value:
    """One value of an event, as text."""

    name: str
    text: str
    differs: bool


@dataclass(frozen=True)
class LaneStep:
    """One event in a lane."""

    name: str
    values: list[Value]
    differs: bool
    hue: int  # a name keeps its hue in every lane
    lost: bool = False  # only the lane before has it


@dataclass(frozen=True)
class Said:
    """One wording of an error or a warning."""

    message: Message
    raised: bool
    span: str


@dataclass(frozen=True)
class Lane:
    """The events of one band, marked where they differ from its neighbour's."""

    band: Band
    steps: list[LaneStep]
    warnings: list[str]  # their types
    warnings_differ: bool
    ending_differs: bool


@dataclass(frozen=True)
class Behaviour:
    """What one or more bands do."""

    lane: Lane  # the first of them
    span: str
    libraries: list[str]
    said: list[Said]
    ignored: list[Said]  # warnings that are noise to a comparison


@dataclass(frozen=True)
class Behaviours:
    """All that one case does along one series."""

    history: CaseHistory
    bands: list[Band]
    columns: Columns
    lanes: list[Lane]
    distinct: list[Behaviour]
    command: str

    @property
    def cards(self) -> list[Card]:
        changes = (band.change for band in self.bands if band.change)
        return [card_at_boundary([change], self.history) for change in changes]

    @functools.cached_property
    def telling(self) -> set[tuple[str, str]]:
        """Each event and value that differs in some lane. Every lane shows those."""
        steps = (step for lane in self.lanes for step in lane.steps)
        return {(step.name, value.name) for step in steps for value in step.values if value.differs}


def behaviours_of(history: CaseHistory, bands: list[Band]) -> Behaviours:
    ran = [band for band in bands if band.ran]
    names = list(dict.fromkeys(event["name"] for band in ran for event in _events(band)))
    # Each is held against the one before it, and the first against the second.
    neighbour = dict(zip(ran, ran[1:2] + ran, strict=False))
    lanes = [_lane(band, neighbour.get(band, band), names) for band in bands]
    alike: list[list[Lane]] = []
    for lane in (lane for lane in lanes if lane.band.ran):
        seen = lane.band.observation
        group = next((g for g in alike if same_but_for_wording(g[0].band.observation, seen)), None)
        if group:
            group.append(lane)
        else:
            alike.append([lane])
    distinct = [_behaviour(history, group) for group in alike]
    columns = columns_of(history.series, bands, history.releases)
    return Behaviours(history, bands, columns, lanes, distinct, _command(history, bands))


def _lane(band: Band, other: Band, names: list[str]) -> Lane:
    seen = band.observation
    # After an error, the error is the news, and not the steps that it cut off.
    with_lost = other.start < band.start and seen["outcome"] == "returned"
    steps = _steps(_events(band), _events(other), names)
    return Lane(
        band=band,
        steps=[step for step in steps if with_lost or not step.lost],
        warnings=list(dict.fromkeys(warning["type"] for warning in warnings_of(seen))),
        warnings_differ=any(unmatched_warnings(seen, other.observation)),
        ending_differs=_ending(band) != _ending(other),
    )


def _events(band: Band) -> list[Event]:
    return band.observation.get("events", [])


def _ending(band: Band) -> tuple[str, str | None]:
    error = band.observation.get("error")
    return band.observation["outcome"], error and error["type"]


def _steps(events: list[Event], others: list[Event], names: list[str]) -> Iterator[LaneStep]:
    ours, theirs = ([event["name"] for event in run] for run in (events, others))
    fewer = Counter(theirs) - Counter(ours)
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
    for operation, start, end, their_start, their_end in matcher.get_opcodes():
        paired = operation == "equal"
        for name in [] if paired else theirs[their_start:their_end]:
            if fewer[name] > 0:  # else it only moved
                fewer[name] -= 1
                yield LaneStep(name, [], True, names.index(name) % _HUES, lost=True)
        for offset, event in enumerate(events[start:end]):
            other = (others[their_start + offset] if paired else event)["values"]
            values = [
                Value(key, show_value(it, 7), key not in other or not same_value(it, other[key]))
                for key, it in event["values"].items()
            ]
            differs = not paired or not same_value(event["values"], other)
            yield LaneStep(event["name"], values, differs, names.index(event["name"]) % _HUES)


def _behaviour(history: CaseHistory, lanes: list[Lane]) -> Behaviour:
    def span(versions: list[str]) -> str:
        return history.releases.span(versions, history.series.versions)

    ranges = [found for lane in lanes for found in lane.band.ranges]
    where: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for found in ranges:
        for message, raised in messages_of(found.observation):
            where[raised, message["type"], message["text"]] += found.versions
    said = [
        Said({"type": name, "text": text}, raised, span(versions))
        for (raised, name, text), versions in sorted(where.items(), key=lambda pair: not pair[0][0])
    ]
    libraries = (seen.get("library") for found in ranges for seen in found.observations)
    return Behaviour(
        lane=lanes[0],
        span=span([version for found in ranges for version in found.versions]),
        libraries=list(dict.fromkeys(filter(None, libraries))),
        said=said,
        ignored=[
            Said({"type": name, "text": text}, False, span(versions))
            for (name, text), versions in _ignored_warnings(ranges).items()
        ],
    )


def _ignored_warnings(ranges: list[CaseRange]) -> dict[tuple[str, str], list[str]]:
    where: dict[tuple[str, str], list[str]] = defaultdict(list)
    for found in ranges:
        counted = warnings_of(found.observation)
        for version, seen in zip(found.versions, found.observations, strict=True):
            given = sorted({(w["type"], tidy(w["text"])) for w in seen.get("warnings", [])})
            for name, text in given:
                if all(text != warning["text"] for warning in counted):
                    where[name, text].append(version)
    return where


def _command(history: CaseHistory, bands: list[Band]) -> str:
    """The command that measures both sides of each boundary, or the two ends if there is none."""
    case, series = history.case, history.series
    sides = [r for band in bands if band.change for r in (band.change.before, band.change.after)]
    measured = [
        member for band in bands if band.measured for r in band.ranges for member in r.members
    ]
    ends = measured or series.members
    versions = dict.fromkeys(results.build.version for results in sides or [ends[0], ends[-1]])
    words = ["torchmatrix", "matrix", "-k", case.family]
    if not (case.path and case.path.is_relative_to(shipped("cases").resolve())):
        words += ["--cases", case.path.name if case.path else "PATH"]
    device = case.only_on or series.device
    if series.source == INTERPRETER:
        words += ["--python", "PATH"]
    else:
        source = {"index": "URL", "folder": "FOLDER"}.get(series.source, series.source)
        flavor = "cuda" if device == "cuda" else series.kind
        words += ["--torch", ",".join(versions), "--source", source, "--flavor", flavor]
    words += ["--device", device, *(["--downstream"] if case.library else [])]
    return shlex.join(words)
