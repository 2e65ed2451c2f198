"""The published sweep, as the Ops page shows it and as the other pages point to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.causes import CaseChange, group_by_cause
from torchmatrix.corpus.seed_text import last_name
from torchmatrix.display.data import Json
from torchmatrix.probe.sweep import trial
from torchmatrix.sweep.areas import CALLS
from torchmatrix.sweep.diff import LONGEST_QUERY, MISSING_API, sweep_diff
from torchmatrix.sweep.history import RowChange, SweptChange, changes_of, unshown_of
from torchmatrix.sweep.names import plain_name, short_name
from torchmatrix.sweep.table import Entry, Table
from torchmatrix.sweep.text import AnswerRange, answer_ranges, by_question

# The kind of change whose colour and sign each answer borrows.
LOOKS = {
    trial.WORKS: "fixed",
    trial.RAISES: "breaks",
    trial.CRASHES: "breaks",
    trial.WRONG: "silent",
    trial.REFUSED: "warning",
    trial.UNAVAILABLE: "removed",
    trial.NOT_MEASURED: "removed",
}


class CaseLine(NamedTuple):
    """The leading case of one cause that is about a row's API."""

    change: CaseChange
    column: int  # of the first swept release that has the change


@dataclass(frozen=True)
class OpRow:
    """One API, with all that the areas of the sweep and the cases say about it."""

    name: str
    areas: list[str]
    changes: list[SweptChange]
    unshown: list[RowChange]
    cases: list[CaseLine]
    answers: list[list[AnswerRange]]  # for each question about saved tensors


def op_rows(table: Table, case_changes: Iterable[CaseChange]) -> list[OpRow]:
    """Those with the worst changes come first."""
    by_name, about, rows = defaultdict(list), defaultdict(list), []
    for entry in table.swept:
        by_name[entry.name].append(entry)
    for change in (one for one in case_changes if one.kind is not Kind.WORDING):
        for api in set(map(plain_name, change.case.apis)):
            about[api].append(change)
    unshown = defaultdict(list)
    for difference in unshown_of(table, table.swept):
        unshown[difference.case.name].append(difference)
    for name, entries in by_name.items():
        said = {(c.label, c.sentence): c for entry in entries for c in changes_of(table, entry)}
        changes = sorted(said.values(), key=lambda change: (change.after.index, change.kind.rank))
        cases = list(_case_lines(table, about[plain_name(name)], changes))
        areas = [entry.area for entry in entries]
        rows.append(OpRow(name, areas, changes, unshown[name], cases, _answers(table, entries[0])))
    return sorted(rows, key=lambda row: min((c.kind.rank for c in row.changes), default=99))


def _case_lines(
    table: Table, about: Sequence[CaseChange], changes: Sequence[SweptChange]
) -> Iterator[CaseLine]:
    """But for the causes that a line of the sweep links to already."""
    linked = {(case, c.after.index) for c in changes if c.example for case in c.example.cases}
    groups = sorted(group_by_cause(about), key=lambda group: group[0].after.build.release)
    for group in groups:
        columns = (c for c in table.series.members if group[0].boundary.holds(c.build.release))
        last = max((column.index for column in columns), default=None)
        if last is not None and linked.isdisjoint((change.case.id, last) for change in group):
            yield CaseLine(group[0], last)


def _answers(table: Table, entry: Entry) -> list[list[AnswerRange]]:
    asked = by_question(table, entry)
    return [answer_ranges(asked[q]) if q in asked else [] for q in trial.ABOUT_SAVED_TENSORS]


def pointers(table: Table, rows: list[OpRow]) -> Json:
    """For each release the rows that change with it, and for each API its number of changes."""
    changing: list[list[int]] = [[] for _ in table.builds]
    apis: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for number, row in enumerate(rows):
        if row.areas != [CALLS] or row.changes:
            apis[short_name(row.name)][row.name] += len(row.changes) + len(row.cases)
        for index in {c.after.index for c in row.changes} | {case.column for case in row.cases}:
            changing[index].append(number)
    return {
        "upgrade": {
            "versions": table.series.versions,
            "changing": changing,
            "draws": _draws(table),
        },
        "search": {"apis": apis, "longestQuery": LONGEST_QUERY, "missingApi": MISSING_API},
    }


def _draws(table: Table) -> list[Json] | None:
    """Each seeded API that changes, and between which of its stretches of builds it does."""
    seeded = [entry for entry in table.swept if entry.area == "seeded"]
    versions, found = table.series.versions, []
    for entry in seeded:
        starts = sorted({run.column for row in entry.rows for run in row.runs})
        starts = [start for start in starts if start < len(versions)]  # the rest are controls
        differing = [
            f"{i} {j}"
            for (i, one), (j, other) in permutations(enumerate(starts), 2)
            if sweep_diff(table, versions[one], versions[other], entry).seeded_apis
        ]
        if differing:
            names = {"name": last_name(entry.name), "api": entry.name}
            found.append(names | {"starts": starts, "differing": differing})
    return found if seeded else None
