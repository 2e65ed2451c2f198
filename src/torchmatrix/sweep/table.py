"""What a sweep found, and its file. docs/contributing/sweep.md describes the format."""

import bisect
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from torchmatrix.builds.build import Build
from torchmatrix.changes.releases import Releases, known_releases
from torchmatrix.changes.series import Series
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped
from torchmatrix.sweep.answers import Answer

TABLE_FILE = Path("sweep", "table.json")  # in reports/


class Run(NamedTuple):
    """The builds from this column up to the next run's, and the answer of the first of them."""

    column: int
    answer: Answer


class Row(msgspec.Struct, omit_defaults=True, eq=False):
    """One question about one trial. It stands for every trial that changes in the same way."""

    question: str
    runs: list[Run]
    inputs: list[str] = []  # of all those trials, in words. Ordinary inputs have none
    dtype: str = "float64"
    example: str = ""  # the trial itself, which is never published

    def answer_in(self, column: int) -> Answer:
        return self.runs[bisect.bisect(self.runs, column, key=lambda run: run.column) - 1].answer


class Entry(msgspec.Struct, omit_defaults=True, eq=False):
    """One op, module, optimiser or the like."""

    name: str
    area: str
    trials: int  # those that run to their end on some build
    rows: list[Row]
    unsteady: int = 0  # trials with no answer on some build, as its two runs disagreed

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Column:
    """One build of a table."""

    index: int
    build: Build
    not_measured: str | None = None
    device: str = "cpu"

    @property
    def has_measurements(self) -> bool:
        return not self.not_measured


class Table(msgspec.Struct, kw_only=True, omit_defaults=True, eq=False, dict=True):
    """One sweep of some builds."""

    processor: str
    listed_by: Build
    builds: list[Build]  # oldest first
    controls: list[Build] = []  # their columns follow those of the builds
    not_measured: dict[str, str] = {}  # the reason, by a build's name
    holes: list[str] = []  # what could not be listed
    entries: list[Entry] = []

    @functools.cached_property
    def series(self) -> Series[Column]:
        columns = [
            Column(index, build, self.not_measured.get(build.name))
            for index, build in enumerate(self.builds + self.controls)
        ]
        build, size = self.listed_by, len(self.builds)
        return Series(
            build.source, build.kind, build.platform, "cpu", columns[:size], columns[size:]
        )

    @functools.cached_property
    def releases(self) -> Releases:
        return known_releases(build.release for build in self.builds)

    @property
    def swept(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.trials]

    def column_of(self, version: str) -> Column | None:
        return next((c for c in self.series.measured if c.build.version == version), None)


def encode_table(table: Table) -> bytes:
    """The file to publish: a line for each entry, and none of the samples that torch ships."""
    head = msgspec.json.encode(msgspec.structs.replace(table, entries=[]))
    entries = (
        msgspec.structs.replace(e, rows=[msgspec.structs.replace(r, example="") for r in e.rows])
        for e in table.entries
    )
    return b'%s,"entries":[\n%s\n]}\n' % (head[:-1], b",\n".join(map(msgspec.json.encode, entries)))


def read_table(path: Path) -> Table:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Table)
    except msgspec.DecodeError as error:
        raise BadRequest(f"{path} is not a sweep's table ({error}); restore it") from None


def published_table() -> Table | None:
    path = shipped("reports") / TABLE_FILE
    return read_table(path) if path.exists() else None
