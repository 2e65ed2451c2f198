"""The changes that a user has accepted: the JSON of an earlier run."""

import contextlib
from pathlib import Path

import msgspec
from packaging.version import Version

from torchmatrix.changes.releases import Boundary
from torchmatrix.errors import BadRequest
from torchmatrix.files import read_text
from torchmatrix.masking import masked
from torchmatrix.text import format_size

_LARGEST = 200 * 10**6


class Accepted(msgspec.Struct, frozen=True):
    """A change in a baseline, as the JSON of every command has it."""

    case: str
    kind: str
    before: str
    after: str
    sentence: str = ""
    diff: list[str] = []
    marks: dict[str, list[str]] | None = None  # the first release wrote none
    files: list[str] | None = None  # None from before a script's files were compared

    def __post_init__(self) -> None:
        Boundary.between(self.before, self.after)

    @property
    def boundary(self) -> Boundary:
        return Boundary.between(self.before, self.after)


class _ReportedSeries(msgspec.Struct):
    changes: list[Accepted] = []


class Baseline(msgspec.Struct):
    """What matters to a gate in a `report.json`."""

    changes: list[Accepted]
    series: list[_ReportedSeries] | str = []
    failures: dict[str, list[str]] = {}  # from `test`: the failing tests of each release

    def __post_init__(self) -> None:
        list(map(Version, self.failures))

    def by_case(self) -> dict[str, list[Accepted]]:
        others = [] if isinstance(self.series, str) else self.series
        found: dict[str, list[Accepted]] = {}
        for accepted in self.changes + [one for series in others for one in series.changes]:
            found.setdefault(masked(accepted.case), []).append(accepted)
        return found

    def failures_on(self, version: str) -> list[str]:
        """A release that is new since the baseline inherits from the one before it."""
        earlier = [known for known in self.failures if Version(known) <= Version(version)]
        return list(map(masked, self.failures[max(earlier, key=Version)])) if earlier else []


class _Checked(msgspec.Struct):
    """The JSON of `check`, which calls its changes findings."""

    findings: list[Accepted] | None = None


def read_baseline(file: Path) -> Baseline:
    if file.is_file() and file.stat().st_size > _LARGEST:
        raise BadRequest(f"--baseline {file} is over {format_size(_LARGEST)}; give a report.json")
    try:
        text = read_text(file)
        with contextlib.suppress(msgspec.ValidationError):
            if (findings := msgspec.json.decode(text, type=_Checked).findings) is not None:
                return Baseline(findings)
        return msgspec.json.decode(text, type=Baseline)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRequest(
            f"--baseline {file} is not a report ({error}); give the report.json that --out "
            "wrote, or what --json printed"
        ) from None
