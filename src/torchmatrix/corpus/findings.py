"""All that a set of results shows."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from torchmatrix.changes.difference_text import describe
from torchmatrix.changes.kinds import Kind, classify
from torchmatrix.changes.releases import Boundary, Releases
from torchmatrix.changes.series import StoredSeries, group_into_series
from torchmatrix.corpus.causes import CaseChange, group_by_cause
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.history import CaseHistory
from torchmatrix.errors import BadRequest
from torchmatrix.probe.cases import Case
from torchmatrix.probe.observation import is_measured, on_other_processors
from torchmatrix.results.format import Results


@dataclass(frozen=True)
class Gap:
    """Cells that were not measured, for one reason."""

    reason: str
    expected: bool  # they were never meant to run there
    builds: list[Results]
    cases: list[Case]


class Findings:
    """The histories, changes and gaps that some results show for a corpus."""

    def __init__(
        self, corpus: Corpus, results: Sequence[Results], known: Collection[Version] = ()
    ) -> None:
        """`known` releases exist, so that a boundary beside one is not called exact."""
        self.corpus = corpus
        self.results = sorted(results, key=lambda r: (r.build.release, r.file_name))
        self.releases = Releases.of([*known, *(r.build.release for r in results)])
        self.series = group_into_series(results)
        self._histories: dict[tuple[StoredSeries, Case], CaseHistory] = {}
        self._stretches: dict[tuple[StoredSeries, Boundary], StoredSeries] = {}

    def series_matching(self, text: str | None) -> list[StoredSeries]:
        """The series that `--series` means. `cpu` prefers CPU builds to CUDA wheels on a CPU."""
        matching = [series for series in self.series if series.kind == text]
        matching = matching or [series for series in self.series if (text or "") in series.id]
        if not matching:
            known = ", ".join(series.id for series in self.series)
            raise BadRequest(f"no series matches {text!r}; there are: {known}")
        return matching

    def history(self, case: Case, series: StoredSeries) -> CaseHistory:
        if (series, case) not in self._histories:
            self._histories[series, case] = CaseHistory(case, series, self.releases, self.corpus)
        return self._histories[series, case]

    def stretch(self, series: StoredSeries, span: Boundary) -> StoredSeries:
        """The series from one release to another. Both directions share it, and its histories."""
        if (series, span) not in self._stretches:
            members = [m for m in series.members if span.low <= m.build.release <= span.high]
            is_whole = len(members) == len(series.members)
            self._stretches[series, span] = series if is_whole else replace(series, members=members)
        return self._stretches[series, span]

    def changes(self, series: StoredSeries) -> list[CaseChange]:
        """The changes along a series that are torch's doing."""
        histories = (self.history(case, series) for case in self.corpus.questions)
        return [change for history in histories for change in history.changes if change.by_torch]

    def by_cause(self, series: StoredSeries) -> list[list[CaseChange]]:
        """The changes that are more than a wording, grouped by cause and worst first."""
        return group_by_cause(c for c in self.changes(series) if c.kind is not Kind.WORDING)

    def all_changes(self) -> list[CaseChange]:
        return [change for series in self.series for change in self.changes(series)]

    def compare(self, first: Results, second: Results) -> list[CaseChange]:
        """How two builds of one release differ."""
        differences = []
        for case in self.corpus.questions:
            one, other = (self.corpus.cell_of(results, case) for results in (first, second))
            comparable = is_measured(one) and is_measured(other)
            if (
                comparable
                and not on_other_processors(one, other)
                and (kind := classify(one, other))
            ):
                sentence = describe(kind, one, other)
                differences.append(
                    CaseChange(case, kind, first, second, first.build.version, sentence)
                )
        return differences

    @functools.cached_property
    def twin_pairs(self) -> list[tuple[Results, Results]]:
        """Each further build of a release, after the one in the fullest series."""
        by_release: dict[str, list[Results]] = defaultdict(list)
        for series in self.series:
            for results in series.members + series.twins:
                by_release[results.build.version].append(results)
        # A pre-release's series starts from the latest release, which is thus in two.
        groups = (dict.fromkeys(by_release[version]) for version in sorted(by_release, key=Version))
        return [(first, other) for first, *others in groups for other in others]

    @functools.cached_property
    def twin_differences(self) -> list[CaseChange]:
        return [change for pair in self.twin_pairs for change in self.compare(*pair)]

    @functools.cached_property
    def gaps(self) -> list[Gap]:
        found: dict[tuple[str, bool], tuple[dict[Results, None], dict[Case, None]]] = {}
        for results in self.results:
            for case in self.corpus.cases.values():
                cell = self.corpus.cell_of(results, case)
                if not is_measured(cell):
                    key = cell["reason"], cell["outcome"] == "skipped"
                    builds, cases = found.setdefault(key, ({}, {}))
                    builds[results] = cases[case] = None
        return [Gap(*key, list(builds), list(cases)) for key, (builds, cases) in found.items()]
