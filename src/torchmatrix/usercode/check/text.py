"""A check in words: for the terminal, for its page, and as GitHub's annotations."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.version import Version

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.cause_text import status_text, status_word
from torchmatrix.corpus.edits import Edit, price_of
from torchmatrix.display.terminal import line
from torchmatrix.source.spots import Span
from torchmatrix.text import at_most, count, printable
from torchmatrix.usercode.check.findings import CheckFindings, Finding

_INDENT = 4
_MOST_HOLES = 5
_FOR_A_MISFIT = {
    Kind.REMOVED: "Do without it, or use it only where `hasattr` finds it.",
    Kind.BREAKS: "Its signature is another there, so the call will raise.",
    Kind.SILENT: "Its signature is another there. Pass the argument by its name.",
}


def check_lines(findings: CheckFindings, *, everything: bool) -> Iterator[str]:
    explained = set()
    for finding in findings.found:
        yield line(headline(finding), prefix=f"{printable(finding.at)}: ", style=finding.kind)
        texts = [where_in_library(finding), *details(findings, finding, everything=everything)]
        for text in texts:
            if text and (text is texts[0] or (finding.case, text) not in explained):
                explained.add((finding.case, text))
                yield line(text, indent=_INDENT, style="quiet")
    if findings.found:
        yield line()
    if everything:
        for finding in findings.accepted:
            yield line(f"Accepted: {finding.at}: {headline(finding)}", style="quiet")
        for finding in findings.silenced:
            why = f"On {_reached(finding)}, this code {finding.guard}."
            yield line(f"Silenced: {finding.at}: {headline(finding)}. {why}", style="quiet")
        for name, reason in findings.undetectable.items():
            yield line(f"Cannot be detected: {name}. {reason}", style="quiet")
    yield from (line(text, style="quiet") for text in [*findings.notes, *basis(findings)])
    yield line(closing(findings, is_listed=everything))
    if findings.found and findings.confirmation:
        yield printable(f"To confirm on the real builds: {findings.confirmation}")


def headline(finding: Finding) -> str:
    side = "from" if finding.is_upgrade else "before"
    return f"{finding.kind} {side} {finding.label} [{finding.case}] {finding.firing.what}"


def where_in_library(finding: Finding) -> str:
    firing = finding.firing
    return f"The call is in {firing.library}." if firing.at and firing.library else ""


def details(findings: CheckFindings, finding: Finding, *, everything: bool) -> list[str]:
    about, example, route = finding.about, finding.example, findings.route
    if not (about and example):
        return [_FOR_A_MISFIT[finding.kind]]
    since = "" if finding.is_upgrade else f" (since {finding.label})"
    status = status_text(about) if everything else status_word(about)
    edits = [edit_text(edit, finding, route.start) for edit in finding.edits]
    lack = f"No edit was measured to hold on {_reached(finding)}. {example.no_remedy or ''}".strip()
    remedied = finding.edits[0].remedy.remedy_of if edits else [example.family]
    shown = example.family if example.family in remedied else remedied[0]
    return [
        f"Cause{since}: {about.summary} {status}",
        *((edits if everything else edits[:1]) or [lack]),
        f"For the code: torchmatrix show {shown}",
    ]


def edit_text(edit: Edit, finding: Finding, today: str) -> str:
    there, price = _reached(finding), price_of(edit.remedy)
    if edit.keeps_today:
        aim = "To keep today's behaviour"
    elif edit.holds_today:
        aim = f"To behave alike on {today} and {there}, though not as today"
    else:
        aim = f"On {there}"
    only_there = "" if edit.holds_today else f" It does not hold on {today}."
    cost = f" Price: {price}" if price else ""
    warns = f" It warns on {finding.reached[0]}." if edit.warns else ""
    return f"{aim}: {edit.remedy.title}{only_there}{warns}{cost}"


def basis(findings: CheckFindings) -> list[str]:
    coverage = findings.coverage
    left_out = dict.fromkeys(map(str, coverage.left_out[: -1 if findings.undetectable else None]))
    parts = [("Checked", coverage.compared), ("Left out", list(left_out))]
    return [f"{heading}: {'; '.join(texts)}." for heading, texts in parts if texts]


def closing(findings: CheckFindings, *, is_listed: bool = True) -> str:
    """It says that nothing touches the run only if all of the run was checked."""
    route, coverage = findings.route, findings.coverage
    touching = len({finding.case for finding in findings.found if finding.about})
    misfits = len({finding.case for finding in findings.found if not finding.about})
    changes = f"the {count(findings.total, 'change')} {route.words}"
    if route.targets == [route.start]:
        sentences = [
            f"There is no change from {route.start} to itself; --to takes another release."
        ]
    elif not findings.total:
        sentences = [f"No change is known {route.words}."]
    elif touching:
        sentences = [f"{touching} of {changes} {'touches' if touching == 1 else 'touch'} this run."]
    elif coverage.is_full:
        but = "but those accepted " if findings.accepted else ""
        sentences = [f"None of {changes} {but}was seen to touch this run."]
    else:
        sentences = ["The check is incomplete." if coverage.compared else "Nothing was checked."]
    if misfits:
        lead = f"This run's use of {count(misfits, 'API')} does not fit there."
        sentences = [*sentences, lead] if touching else [lead]
    if findings.accepted:
        sentences.append(f"A comment accepts {count(len(findings.accepted), 'finding')}.")
    if findings.total and coverage.compared:
        unseen = f", and {len(findings.undetectable)} of the changes cannot be detected"
        unseen += "" if is_listed else "; --all lists them"
        sentences.append(
            f"Only code that ran was checked{unseen if findings.undetectable else ''}."
        )
    if holes := at_most(list(dict.fromkeys(map(str, coverage.holes))), _MOST_HOLES):
        sentences.append(f"Not checked: {'; '.join(holes)}.")
    return " ".join(sentences)


def annotations(findings: CheckFindings, failing: Collection[object]) -> Iterator[str]:
    """Workflow commands. GitHub wants a path from the root of the repository."""
    root = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    for finding in findings.found:
        file, _, number = (finding.firing.at or "").rpartition(":")
        properties = {"title": f"torchmatrix: {finding.case}"}
        path = Path(file).resolve()
        if path.is_file() and path.is_relative_to(root):
            properties |= {"file": path.relative_to(root).as_posix(), "line": number}
            properties |= _extent(span) if (span := finding.span) else {}
        texts = [
            f"{finding.at}: {headline(finding)}",
            *details(findings, finding, everything=False),
        ]
        listed = ",".join(f"{key}={_escaped(text, ':,')}" for key, text in properties.items())
        level = "error" if finding in failing else "warning"
        yield f"::{level} {listed}::{'%0A'.join(map(_escaped, texts))}"


def _extent(span: Span) -> dict[str, str]:
    """GitHub takes columns only within one line, and counts the last one in."""
    columns = {"col": span.column, "endColumn": span.end_column - 1}
    rest = columns if span.line == span.end_line else {"endLine": span.end_line}
    return {key: str(value) for key, value in {"line": span.line, **rest}.items()}


def _escaped(text: str, more: str = "") -> str:
    special = f"%\n{more}"
    return "".join(f"%{ord(sign):02X}" if sign in special else sign for sign in printable(text))


def _reached(finding: Finding) -> str:
    ends = sorted(map(Version, finding.reached))
    return str(ends[0]) if len(ends) == 1 else f"{ends[0]}–{ends[-1]}"
