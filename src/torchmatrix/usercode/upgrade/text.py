"""An upgrade in words. The terminal, the page and the Markdown lay out the same sentences."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.display.terminal import line
from torchmatrix.probe.equality import unmatched_warnings
from torchmatrix.text import at_most, count
from torchmatrix.usercode.build_text import moved_packages
from torchmatrix.usercode.runs.script_run import show_warning
from torchmatrix.usercode.script.text import change_lines
from torchmatrix.usercode.script.trace_coverage import drift_note
from torchmatrix.usercode.trace.reproducers import Reproducers
from torchmatrix.usercode.trace.text import summary_of
from torchmatrix.usercode.upgrade.comparing import Comparison, Verdict
from torchmatrix.usercode.upgrade.outcome import Chore, Edit, Outcome

_MOST_WARNINGS = 3


def upgrade_lines(outcome: Outcome, reproducers: Reproducers, delivery: str) -> Iterator[str]:
    """`delivery` says what has become of the patch."""
    yield line(edits_title(outcome), style="heading")
    yield from (line(edit_text(edit), prefix=" ", indent=2) for edit in edits_of(outcome))
    for title, texts in other_lists(outcome):
        yield line(title, style="heading")
        yield from (line(text, prefix=" ", indent=2) for text in texts)
    if outcome.differences:
        yield line(differences_title(outcome), style="heading")
    for change in outcome.differences:
        yield from change_lines(change, known_releases(()), reproducers, everything=False)
    yield line()
    yield from (line(text, style="quiet") for text in notes_of(outcome))
    if delivery:
        yield line(delivery)
    style = "fixed" if outcome.verdict.is_proof else "silent"
    prefix = f"{outcome.verdict.value}:"
    yield line(verdict_text(outcome), prefix=prefix, indent=len(prefix) + 1, style=style)


def edits_of(outcome: Outcome) -> list[Edit]:
    """A pin has no line that runs, so it stands or falls with the verdict."""
    edits = sorted(outcome.edits, key=lambda e: re.sub(r"\d+", lambda n: n[0].zfill(9), e.at))
    if outcome.verdict.is_proof:
        return [*edits, *outcome.pin_edits]
    if outcome.verdict is Verdict.DIFFERS:
        doubt = "the builds still differ"
    else:
        doubt = "the run was interrupted" if outcome.is_interrupted else "not all was compared"
    return [replace(edit, doubt=edit.doubt or doubt) for edit in (*edits, *outcome.pin_edits)]


def edits_title(outcome: Outcome) -> str:
    edits, files = len(edits_of(outcome)), len(outcome.patched.files)
    return f"{count(edits, 'edit')} in {count(files, 'file')}:" if edits else "No edits."


def edit_text(edit: Edit) -> str:
    marks = [
        edit.risk and f"Unsafe: {edit.risk}",
        edit.price and f"Price: {edit.price}",
        edit.doubt and f"Unproven: {edit.doubt}.",
    ]
    cause = "" if edit.cause.startswith("dependency:") else f" [{edit.cause}]"
    return " ".join(filter(None, [f"{edit.at}: {edit.text}{cause}.", *marks]))


def chores_of(outcome: Outcome) -> list[Chore]:
    """Less those that the trace has more to say about."""
    shown = {change.cause for change in outcome.differences}
    return [one for one in outcome.chores if one.cause not in shown] + outcome.pin_chores


def other_lists(outcome: Outcome) -> Iterator[tuple[str, list[str]]]:
    if outcome.withdrawn:
        texts = [f"{one.at}: {one.text} [{one.cause}]: {one.doubt}." for one in outcome.withdrawn]
        yield "Withdrawn:", texts
    if chores := chores_of(outcome):
        texts = [f"{one.at}: {one.what} [{one.cause}]. {one.why_not_edited}" for one in chores]
        yield "Found by the check, and left to you:", texts


def differences_title(outcome: Outcome) -> str:
    lines = " (lines are those of the patched files)" if outcome.draft.moves_lines else ""
    return f"What differs on {outcome.new.version}{lines}:"


def notes_of(outcome: Outcome) -> list[str]:
    notes, comparison = list(outcome.notes), outcome.comparison
    shown = {change.cause for change in outcome.differences}
    reasons = {one.cause: one.why_not_edited for one in outcome.chores if one.cause in shown}
    notes[:0] = [f"No edit for {cause}. {why}" for cause, why in reasons.items()]
    if comparison and comparison.old.has_measurements and comparison.new.has_measurements:
        old, new, versions = (
            comparison.old,
            comparison.new,
            (outcome.old.version, outcome.new.version),
        )
        if comparison.explanation and outcome.differences:
            notes.append(summary_of(comparison.explanation, versions))
        notes += drift_note(comparison.history, old, new)
        if any(change.kind is Kind.WORDING for change in comparison.changes):
            notes.append("The version of torch, or how it words an object, is printed otherwise.")
        gained = unmatched_warnings(old.observation, new.observation)[1]
        texts = at_most([show_warning(new, one) for one in gained], _MOST_WARNINGS)
        notes += [f"On {versions[1]} it warns {'; '.join(texts)}."] if texts else []
        if old.build.python != new.build.python:
            notes.append(f"Python changes too, from {old.build.python} to {new.build.python}.")
        notes += moved_packages(old.packages, new.packages)
    return [*notes, *outcome.coverage.basis]


def verdict_text(outcome: Outcome) -> str:
    verdict, comparison, coverage = outcome.verdict, outcome.comparison, outcome.coverage
    new, old = f"torch {outcome.new.version}", outcome.old.version
    subject = f"With the patch, {new}" if outcome.draft.files else f"As the code is, {new}"
    if verdict is Verdict.NOT_COMPARED or comparison is None:
        return f"It is not shown that {new} gives the results of {old}. {coverage.holes_text}"
    if verdict is Verdict.DIFFERS:
        return f"{subject} does not give the results of {old}. {coverage.holes_text}".strip()
    if verdict is Verdict.SAME_BUT_DRAWS:
        subject += " draws other random numbers from the same seed. Given the old ones, it"
    chores, unreached = len(chores_of(outcome)), sum(bool(edit.doubt) for edit in outcome.edits)
    rest = [f"{count(unreached, 'edit')} that the run did not reach"] if unreached else []
    rest += [count(chores, "finding")] if chores else []
    left = f" Left to you: {' and '.join(rest)}." if rest else ""
    return f"{subject} gives {_what_agrees(comparison, old)}.{left}"


def _what_agrees(comparison: Comparison, old: str) -> str:
    lasts = [blocks[-1] for blocks in comparison.old.steps.values() if blocks]
    totals = [block.totals for block in lasts]
    steps = max((one.get("step") or one.get("backward", 0) for one in totals), default=0)
    if comparison.bench.is_suite:
        tests = count(comparison.tests_passed, "passing test")
        return f"the outcomes and the numbers of {old}, in {tests}, up to rounding"
    if not steps:
        return f"the results of {old}, up to rounding"
    extent = "the first" if any(block.is_stopped for block in lasts) else "all"
    span = f"{extent} {steps} steps" if steps > 1 else "1 step"
    return f"the losses, gradients, weights and output of {old}, for {span}, up to rounding"
