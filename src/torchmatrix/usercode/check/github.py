"""A check under GitHub Actions: its annotations, and the job's summary."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from torchmatrix.source.spots import Span
from torchmatrix.text import printable
from torchmatrix.usercode.check.findings import CheckFindings
from torchmatrix.usercode.check.text import details, headline

_LARGEST_SUMMARY = 900_000  # GitHub drops that of a step whole, if it is over 1 MiB


def write_summary(lines: Iterable[str]) -> None:
    """GitHub shows only ten annotations of each level. Our action writes the summary itself."""
    file = os.environ.get("GITHUB_STEP_SUMMARY")
    if not file or os.environ.get("TORCHMATRIX_IN_ACTION"):
        return
    # Indented, it is a block of code, which nothing in the user's text can end.
    block = "".join(
        f"    {part}\n" for line in lines for part in line.splitlines() or [""]
    ).encode()
    if len(block) > _LARGEST_SUMMARY:
        block = block[:_LARGEST_SUMMARY].rpartition(b"\n")[0] + b"\n\nThe log has the rest.\n"
    with contextlib.suppress(OSError), Path(file).open("ab") as summary:  # a container may lack it
        summary.write(b"\n### torchmatrix\n\n" + block)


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
