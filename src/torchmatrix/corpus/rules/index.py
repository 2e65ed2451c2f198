"""The rules with what the results say of them, in a form that loads in a few milliseconds.

A *track* has one character for each release, oldest first.
"""

from pathlib import Path

import msgspec

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.rules.format import Rule
from torchmatrix.files import hash_of_files, shipped, short_hash

INDEX_FILE = "rules/index.json"  # in reports/
FAILS, UNMEASURED = "-", "?"


class Remedy(msgspec.Struct, array_like=True):
    """A track of flags for each."""

    title: str
    keeps: str
    holds: str
    warns: str


class Course(msgspec.Struct, array_like=True):
    """What one cause does to one case."""

    case: str
    before: str
    after: str
    label: str
    ranges: str  # a track, with a letter for each range
    kinds: dict[str, Kind]  # from the range of the first letter to that of the second
    errors: dict[str, tuple[str, str]]  # by letter
    remedies: list[Remedy]

    @property
    def family(self) -> str:
        return self.case.partition("[")[0]


class Trial(msgspec.Struct, array_like=True):
    """One case as it is written and as one edit leaves it. Equal letters mean equal results."""

    case: str
    before: int  # the last release without the cause
    written: str
    edited: str
    written_warnings: str  # a track of counts
    edited_warnings: str


class About(msgspec.Struct, array_like=True):
    """What a finding says of its cause."""

    summary: str
    frequency: str | None
    status: str
    no_edit: str


class Index(msgspec.Struct):
    """`key` stands for all that it was derived from."""

    key: str
    releases: list[str]
    about: dict[str, About]
    rules: list[Rule]
    courses: dict[str, list[Course]]  # by cause, the shortest case first
    trials: dict[str, list[list[Trial]]]  # by rule, for each of its edits


def index_key(results: Path | None = None) -> str:
    """Results go by their names and sizes, since reading them would take longer than a scan."""
    cases, reports, here = shipped("cases"), shipped("reports"), Path(__file__).parent
    written = [*cases.glob("*/*.toml"), *cases.glob("*/test_*.py"), *cases.glob("*/*_forms.py")]
    code = [here / name for name in ("format.py", "index.py", "indexing.py")]
    measured = [*results.rglob("*.json")] if results else [*reports.glob("*.json")]
    measured += reports.glob("rules/edits*.json")
    sizes = [(p.name, p.stat().st_size, results and p.stat().st_mtime_ns) for p in sorted(measured)]
    return short_hash(hash_of_files([*sorted(written), *code]), sizes)
