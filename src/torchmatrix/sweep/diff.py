"""The published sweep's part in `diff` and `search`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from torchmatrix.changes.change import Change
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.observation_text import processor_note
from torchmatrix.changes.releases import Boundary
from torchmatrix.display.data import Json
from torchmatrix.display.terminal import line
from torchmatrix.sweep.areas import CALLS
from torchmatrix.sweep.history import (
    ABOUT_NAMES,
    RowChange,
    RowHistory,
    SweptChange,
    change_of,
    changes_of,
    history_of,
    unshown_of,
)
from torchmatrix.sweep.names import short_name
from torchmatrix.sweep.table import Column, Entry, Table
from torchmatrix.sweep.text import change_data, example_lines
from torchmatrix.text import at_most, count

_MOST_NAMED = 5
_MOST_ENTRIES = 5
_MOST_CHANGES = 6
LONGEST_QUERY = 6  # words. A longer text is an error or a question, which names APIs in passing
MISSING_API = (
    r"(?:cannot import name(?= '\w+' from 'torch[.'])|module 'torch(?:\.[\w.]+)?' has no attribute)"
    r" '(\w+)'"
)


@dataclass
class SweepDiff:
    """What the sweep finds from one release to another, worst first."""

    table: Table
    missing: list[str]  # the ends that it has not measured
    changes: list[SweptChange] = field(default_factory=list)
    # Where a trial's ends differ, whether or not a script shows it. An all-clear goes by these.
    in_trials: list[RowChange] = field(default_factory=list)
    has_draws: bool = False

    @property
    def seeded_apis(self) -> list[str] | None:
        """Those that give other results from one seed, or None if none was compared."""
        if self.missing or not any(e.area == "seeded" and e.trials for e in self.table.entries):
            return None
        changed = (change.case for change in self.in_trials if change.kind is Kind.SILENT)
        return list(dict.fromkeys(entry.name for entry in changed if entry.area == "seeded"))


def sweep_diff(table: Table, start: str, end: str, only: Entry | None = None) -> SweepDiff:
    first, last = table.column_of(start), table.column_of(end)
    diff = SweepDiff(table, [version for version in (start, end) if not table.column_of(version)])
    if first and last:
        for entry in [only] if only else table.entries:
            for row in (row for row in entry.rows if len(row.runs) > 1):
                if row.answer_in(first.index) is row.answer_in(last.index):
                    continue
                if change := _end_to_end(history_of(table, entry, row), first, last):
                    diff.in_trials.append(change)
                    diff.has_draws |= row.answer_in(last.index).drawn
                    diff.changes += [SweptChange(**vars(change))] * (row.question in ABOUT_NAMES)
            diff.changes += _of_examples(table, entry, first, last)
        diff.changes.sort(key=lambda change: change.kind.rank)
    return diff


def _of_examples(table: Table, entry: Entry, start: Column, end: Column) -> list[SweptChange]:
    """Those that change on the way, and whose script gives another answer at each end."""
    found, versions = {}, (start.build.version, end.build.version)
    way = Boundary.between(*versions)
    for example in table.examples_of(entry):
        old, new = map(example.answer_on, versions)
        is_crossed = start is not end and way.overlaps(
            Boundary.between(example.before, example.after)
        )
        if old and new and is_crossed and (change := change_of(table, entry, example, old, new)):
            is_upgrade = start.index < end.index
            back = replace(change, before=change.after, after=change.before)
            found[change.sentence] = change if is_upgrade else back
    return list(found.values())


def _end_to_end(history: RowHistory, start: Column, end: Column) -> RowChange | None:
    old, new = history.cell(start), history.cell(end)
    if history.gap(old) or history.gap(new):
        return None
    low, high = sorted((start.index, end.index))
    kind = history.classify(old, new)
    if not kind:
        return None
    pairs = pairwise(found for found in history.ranges if found.measured)
    crossed = (history.between(*pair) for pair in pairs if low < pair[1].members[0].index <= high)
    steps = [step for step in crossed if step and step.by_torch]
    if not steps:
        return None
    older, newer = steps[0].before, steps[-1].after
    return Change(
        history.case,
        kind,
        *((older, newer) if start.index < end.index else (newer, older)),
        label=" and ".join(step.label for step in steps),
        sentence=history.describe(kind, old, new),
        caveat=next((step.caveat for step in steps if step.caveat), None),
    )


def diff_lines(diff: SweepDiff, *, everything: bool) -> Iterator[str]:
    yield line()
    if diff.missing:
        yield line(f"The sweep of ops has not measured {' or '.join(diff.missing)}.")
        return
    swept = count(len({entry.name for entry in diff.table.swept}), "API")
    if not diff.changes:
        limit = " that a script shows" if diff.in_trials else ""
        yield line(f"The sweep of {swept} finds no difference{limit}.")
        return
    names: dict[Kind, dict[str, None]] = defaultdict(dict)
    for change in diff.changes:
        names[change.kind][change.case.name.removeprefix("torch.")] = None
    differing = len({change.case.name for change in diff.changes})
    heading = f"The sweep of {swept} finds differences in {differing} ({diff.table.series.label})"
    yield line(heading, style="heading")
    if everything:
        for change in diff.changes:
            yield _change_line(change, f"{change.case.name}, {change.headline}")
    else:
        for kind, found in names.items():
            named = ", ".join(at_most(list(found), _MOST_NAMED))
            yield line(named, prefix=kind, indent=9, style=kind)
    notes = [
        None if everything else "--all lists them, and `torchmatrix search API` those of one API.",
        processor_note([diff.table.processor]) if diff.has_draws else None,
    ]
    yield from (line(note, style="quiet") for note in notes if note)


def diff_data(diff: SweepDiff) -> Json:
    return {
        "not_measured": diff.missing,
        "processor": diff.table.processor,
        "changes": [change_data(change) for change in diff.changes],
    }


def search_data(table: Table, entries: list[Entry]) -> list[Json]:
    return [change_data(change) for entry in entries for change in changes_of(table, entry)]


def entries_named(table: Table, text: str) -> list[Entry]:
    """The entries of the APIs that a short search names, or that an error says torch lacks."""
    words = re.findall(MISSING_API, text) or re.findall(r"[\w.]+", text[:1000])
    wanted = set(map(short_name, words)) if len(words) <= LONGEST_QUERY else set()
    named = (entry for entry in table.swept if short_name(entry.name) in wanted)
    # A common call is asked only about saved tensors, so that it never changes says little.
    return [entry for entry in named if entry.area != CALLS or changes_of(table, entry)]


def search_lines(table: Table, entries: list[Entry], *, everything: bool) -> Iterator[str]:
    by_name: dict[str, list[SweptChange]] = defaultdict(list)
    for entry in entries:
        by_name[entry.name] += changes_of(table, entry)
    span = table.releases.span([column.build.version for column in table.series.measured])
    for name, changes in list(by_name.items())[: None if everything else _MOST_ENTRIES]:
        changes.sort(key=lambda change: (change.kind.rank, change.after.index))
        shown = changes if everything else changes[:_MOST_CHANGES]
        yield line()
        yield line(f"{name}, in the sweep of {span}", style="heading")
        for change in shown:
            yield _change_line(change, change.headline)
            yield from example_lines(change.example) if everything and change.example else ()
        if len(shown) < len(changes):
            yield line(f"--all lists {len(changes) - len(shown)} more.", indent=9, style="quiet")
        elif not everything and any(change.example for change in changes):
            yield line("--all gives a script for each.", indent=9, style="quiet")
        if not changes and unshown_of(table, (entry for entry in entries if entry.name == name)):
            yield line("A trial differs, but no script shows it.", indent=2)
        elif not changes:
            yield line("None of its trials changes.", indent=2)


def _change_line(change: SweptChange, text: str) -> str:
    cases = change.example.cases if change.example else []
    see = f". See {', '.join(at_most(cases, 3))}" if cases else ""
    return line(text + see, prefix=change.kind, indent=9, style=change.kind)
