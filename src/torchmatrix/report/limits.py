"""What some results cannot speak of: GPUs, other systems and missing releases."""

from typing import NamedTuple

from torchmatrix.builds.build import INTERPRETER
from torchmatrix.builds.spec import minor_of
from torchmatrix.changes.series import StoredSeries
from torchmatrix.corpus.findings import Findings

_SYSTEMS = ("Linux", "macOS", "Windows")
# As `torchmatrix builds --source conda-forge` showed. Results hold only the builds that exist.
_CONDA_FORGE_LACKS = ("January 2027", ("2.2", "2.11", "2.15", "2.16"))


class Missing(NamedTuple):
    """The minor releases that exist, and of which a series has no build."""

    series: StoredSeries
    minors: list[str]
    reason: str


def gpu_limit(findings: Findings) -> str | None:
    """A sentence, unless releases were compared on a GPU."""
    on_gpu = [r for r in findings.results if r.device == "cuda" and r.has_measurements]
    versions = {results.build.version for results in on_gpu}
    if not versions:
        return "Nothing here was measured on a GPU."
    if len(versions) == 1:
        return f"On a GPU only torch {min(versions)} was measured, so no change is known for one."
    return None


def missing_systems(findings: Findings) -> list[str]:
    measured = {r.build.platform.partition("-")[0] for r in findings.results if r.has_measurements}
    return [name for name in _SYSTEMS if name.lower() not in measured]


def missing_minors(findings: Findings) -> list[Missing]:
    """Interpreters are whichever someone had, so they are no source that could lack a release."""
    known = dict.fromkeys(map(minor_of, sorted(findings.releases.known)))
    found = []
    for series in (s for s in findings.series if not s.preview and s.source != INTERPRETER):
        present = {minor_of(member.build.release) for member in series.members}
        if minors := [minor for minor in known if minor not in present]:
            found.append(Missing(series, minors, _reason(series, minors)))
    return found


def _reason(series: StoredSeries, minors: list[str]) -> str:
    when, lacking = _CONDA_FORGE_LACKS
    unpublished = [minor for minor in minors if minor in lacking]
    if series.source != "conda-forge" or not unpublished:
        return ""
    which = "them" if unpublished == minors else ", ".join(unpublished)
    return f"As of {when}, conda-forge has published no CPU build of {which}."
