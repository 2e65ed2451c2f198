"""The matrix run: select, measure, and rule Python out where it changes with torch."""

from dataclasses import dataclass, field

from torchmatrix.builds.build import Offer
from torchmatrix.builds.selection import Request, Selection, select_builds
from torchmatrix.changes.controls import find_controls, measure_controls, possible_controls
from torchmatrix.changes.coverage import Coverage
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.causes import CaseChange
from torchmatrix.corpus.coverage import coverage_of
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.measuring.measurement import Measurement
from torchmatrix.probe.observation import is_measured
from torchmatrix.progress import Progress
from torchmatrix.results.folder import published_releases, read_published
from torchmatrix.results.format import Results


@dataclass(frozen=True)
class MatrixRun:
    """What one run of the matrix found, and whether it finished."""

    findings: Findings
    complete: bool
    interrupted: bool
    coverage: Coverage = field(default_factory=Coverage)

    def against_published(self) -> tuple[int, list[CaseChange]]:
        """How many builds could be compared with a published one, and where they differ."""
        published = read_published({results.build.version for results in self.findings.results})
        compared, differences = 0, []
        for ours in self.findings.results:
            theirs = self._counterpart(ours, published)
            if theirs:
                compared += 1
                # Python words some of its own errors differently from version to version.
                strict = theirs.build.python == ours.build.python
                found = self.findings.compare(theirs, ours)
                differences += [c for c in found if strict or c.kind is not Kind.WORDING]
        return compared, differences

    def _counterpart(self, ours: Results, published: list[Results]) -> Results | None:
        corpus = self.findings.corpus
        comparable = [
            theirs
            for theirs in published
            if (theirs.build.version, theirs.device) == (ours.build.version, ours.device)
            and any(
                is_measured(corpus.cell_of(ours, case))
                and is_measured(corpus.cell_of(theirs, case))
                for case in corpus.questions
            )
        ]
        return max(
            comparable,
            key=lambda r: (r.build == ours.build, r.build.python == ours.build.python),
            default=None,
        )


def run_matrix(request: Request, measurement: Measurement) -> MatrixRun:
    progress = measurement.engine.progress
    selection = select_builds(request, progress)
    known = published_releases() | selection.listed_releases
    interrupted = False
    try:
        measurement.run(selection.offers + _release_to_compare_with(selection, progress))
        if request.shard:
            controls = possible_controls(selection)
        else:
            findings = Findings(measurement.corpus, measurement.results, known)
            controls = find_controls(findings.all_changes(), selection)
        measure_controls(controls, measurement.run, progress)
    except KeyboardInterrupt:
        interrupted = True
    findings = Findings(measurement.corpus, measurement.results, known)
    complete = selection.complete and all(gap.expected for gap in findings.gaps)
    coverage = coverage_of(findings, [series.members for series in findings.series])
    coverage.add_selection(selection)
    return MatrixRun(findings, complete, interrupted, coverage)


def _release_to_compare_with(selection: Selection, progress: Progress) -> list[Offer]:
    """The latest release, for a request that names only nightlies and release candidates."""
    builds = [offer.build for offer in selection.offers + selection.in_other_shards]
    if not selection.offers or not all(build.release.is_prerelease for build in builds):
        return []
    preview = selection.offers[0].build
    releases = {release for release in selection.listed_releases if not release.is_prerelease}
    for release in sorted((r for r in releases if r < preview.release), reverse=True):
        for source in selection.sources:
            if offer := source.offer(release, preview.kind, [preview.python]):
                progress.note(f"{offer.build} is measured too, to compare {preview.version} with")
                return [offer]
    return []
