"""A whole table, in the terminal and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.changes.observation_text import processor_note
from torchmatrix.display.data import Json, build_data
from torchmatrix.display.terminal import line
from torchmatrix.probe.sweep.trial import ABOUT_SAVED_TENSORS, EXISTS
from torchmatrix.sweep.answers import Answer
from torchmatrix.sweep.areas import AREAS
from torchmatrix.sweep.examples import Example
from torchmatrix.sweep.history import (
    RowHistory,
    SweptChange,
    alters_behaviour,
    changes_of,
    histories_of,
    unshown_of,
)
from torchmatrix.sweep.table import Entry, Table
from torchmatrix.text import at_most, count, printable

SWEEP_FILE = "sweep.json"
_MOST_NAMED = 5


class AnswerRange(NamedTuple):
    """Releases in a row that give one answer."""

    answer: Answer
    versions: list[str]
    span: str


def answer_ranges(history: RowHistory) -> list[AnswerRange]:
    return [
        AnswerRange(found.observation, found.versions, history.releases.span(found.versions))
        for found in history.ranges
    ]


def by_question(table: Table, entry: Entry) -> dict[str, RowHistory]:
    """The first row for each question, which is that of the plainest trial."""
    found: dict[str, RowHistory] = {}
    for history in histories_of(table, entry):
        found.setdefault(history.row.question, history)
    return found


def has_changed(table: Table, entry: Entry) -> bool:
    changes = [*changes_of(table, entry), *unshown_of(table, [entry])]
    return any(map(alters_behaviour, changes))


def scope_text(table: Table) -> str:
    """What was swept, such as "477 ops, 111 modules"."""
    areas = Counter(entry.area for entry in table.swept)
    return ", ".join(count(areas[area], noun) for area, noun in AREAS.items() if areas[area])


def limit_texts(table: Table) -> list[str]:
    """What a sweep does not answer for."""
    texts = [
        f"Not measured: {column.build}: {column.not_measured}"
        for column in table.series.members
        if column.not_measured
    ]
    texts += [f"Not swept: {hole}" for hole in table.holes]
    swept = {entry.name for entry in table.swept}
    if idle := [entry.name for entry in table.entries if entry.name not in swept]:
        named = ", ".join(at_most(list(dict.fromkeys(idle)), _MOST_NAMED))
        texts.append(f"Left out, as no trial runs on any of these builds: {named}.")
    if unsteady := sum(entry.unsteady for entry in table.entries):
        trials = count(unsteady, "trial")
        texts.append(f"Left out on some builds, as two runs there disagreed: {trials}.")
    if unshown := unshown_of(table, table.entries):
        differences = count(len(unshown), "difference")
        texts.append(f"Seen in a trial, and shown by no script of its own: {differences}.")
    has_draws = any(entry.area == "seeded" for entry in table.entries)
    note = processor_note([table.processor]) if has_draws else None
    return [*texts, note] if note else texts


def sweep_lines(table: Table, *, everything: bool) -> Iterator[str]:
    everything = everything or len(table.builds) == 1
    changed = [entry for entry in table.entries if has_changed(table, entry)]
    for entry in table.entries if everything else changed:
        if texts := list(_entry_lines(table, entry, everything)):
            yield line(f"{entry.name} ({entry.area})", style="heading")
            yield from texts
    yield from map(line, limit_texts(table))
    yield line(f"Swept: {scope_text(table) or 'nothing'}.")
    measured = count(len(table.series.measured), "build")
    more = "" if everything else " --all shows the others, and what is new or gone."
    yield line(f"{len(changed)} of {len(table.swept)} change over {measured}.{more}")


def example_lines(example: Example) -> Iterator[str]:
    """The script stays as it is, so that it can be copied."""
    yield from (printable(text) for text in ["", *example.script.splitlines()])
    for version, answer in (example.old, example.new):
        first, *others = (answer.first or answer.error).splitlines() or [""]
        yield printable(f"# {version} {'fails' if answer.fails else 'prints'}: {first}")
        yield from (printable(f"#   {text}") for text in others if text)
    yield ""


def _entry_lines(table: Table, entry: Entry, everything: bool) -> Iterator[str]:
    for change in (c for c in changes_of(table, entry) if everything or alters_behaviour(c)):
        yield line(change.headline, prefix=f"  {change.kind}", indent=11, style=change.kind)
        yield from example_lines(change.example) if change.example else ()
    for unshown in unshown_of(table, [entry]):
        yield line(unshown.headline, indent=2, style="quiet")
    for question, history in by_question(table, entry).items() if everything else ():
        if question in ABOUT_SAVED_TENSORS and not history.torchs_changes:
            answers = "; ".join(f"{r.answer.state} on {r.span}" for r in answer_ranges(history))
            yield line(f"{question}: {answers}", indent=2)


def sweep_data(table: Table) -> Json:
    return {
        "builds": list(map(build_data, table.builds)),
        "processor": table.processor,
        "limits": limit_texts(table),
        "ops": [_entry_data(table, entry) for entry in table.entries],
    }


def change_data(change: SweptChange) -> Json:
    data = change.as_data()
    del data["case"], data["cause"]
    example = change.example
    return (
        {"api": change.case.name, "area": change.case.area}
        | data
        | {
            "cases": example.cases if example else [],
            "example": example and _example_data(example),
        }
    )


def _example_data(example: Example) -> Json:
    return {
        "call": example.call,
        "needs": example.needs,
        "script": example.script,
        "results": [
            {"version": version, "output": answer.first, "error": answer.error or None}
            for version, answer in (example.old, example.new)
        ],
    }


def _entry_data(table: Table, entry: Entry) -> Json:
    return {
        "call": entry.name,
        "area": entry.area,
        "trials": entry.trials,
        "changes": has_changed(table, entry),
        "differences": list(map(change_data, changes_of(table, entry))),
        "questions": {
            question: [
                {"answer": r.answer.state, "versions": r.versions, "detail": r.answer.error}
                for r in answer_ranges(history)
            ]
            for question, history in by_question(table, entry).items()
            if question != EXISTS
        },
    }
