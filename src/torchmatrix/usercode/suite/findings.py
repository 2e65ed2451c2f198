"""What a user's tests show along the releases."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.builds.spec import minor_of
from torchmatrix.changes.baseline import Baseline
from torchmatrix.changes.change import Change
from torchmatrix.changes.history import History
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Releases
from torchmatrix.changes.series import in_rows
from torchmatrix.masking import MASK, masked, same_but_for_secrets
from torchmatrix.usercode.build_text import moved_packages
from torchmatrix.usercode.suite.history import SuiteTestHistory, WarningHistory, distinct_warnings
from torchmatrix.usercode.suite.suite_run import SuiteResult, SuiteRun, collectors_of

ABSENT = "absent"


@dataclass(frozen=True)
class AlikeTests:
    """Tests that go the same way on each build, for the same reason."""

    message: str
    versions: dict[str, list[str]]  # by status
    tests: list[str]
    caveats: list[str]


@dataclass(frozen=True)
class Suggestion:
    specifier: str
    tested: list[str]
    untested: list[str]


@dataclass(eq=False)
class SuiteFindings:
    """The runs of a suite, oldest first, and what they show."""

    runs: list[SuiteRun]
    releases: Releases
    controls: Sequence[SuiteRun] = ()
    is_partial: bool = False  # a release that was asked for has no run here

    @property
    def measured(self) -> list[SuiteRun]:
        return [run for run in self.runs if not run.not_measured]

    @functools.cached_property
    def results(self) -> dict[str, list[SuiteResult | None]]:
        """For each test, what it did on each measured build."""
        tests = dict.fromkeys(name for run in self.measured for name in run.tests)
        collectors = dict.fromkeys(name for run in self.measured for name in run.uncollected)
        # A file stands for itself only if no build found the tests in it.
        holders = {name for test in tests for name in collectors_of(test)} if collectors else set()
        files = [name for name in collectors if name not in holders]
        return {name: [run.result_of(name) for run in self.measured] for name in [*tests, *files]}

    @property
    def flaky(self) -> list[str]:
        return [name for name in self.results if "flaky" in self.statuses(name)]

    @functools.cached_property
    def by_release(self) -> list[AlikeTests]:
        """Those with a failure first, then those with the most tests."""
        causes = self._by_cause(self._varying)
        return sorted(causes, key=lambda cause: ("failed" not in cause.versions, -len(cause.tests)))

    @functools.cached_property
    def everywhere(self) -> list[AlikeTests]:
        failing = [name for name in self.results if set(self.statuses(name)) == {"failed"}]
        return sorted(self._by_cause(failing), key=lambda cause: -len(cause.tests))

    @functools.cached_property
    def changes(self) -> list[Change[str, SuiteRun]]:
        histories: list[History[str, SuiteRun, Any]] = []
        for series in in_rows(self.measured, self.controls):
            histories += [SuiteTestHistory(test, series, self.releases) for test in self._varying]
            for warning, givers in distinct_warnings(series.members):
                histories.append(
                    WarningHistory(warning.test, series, self.releases, warning, givers)
                )
        return [change for history in histories for change in history.changes]

    @functools.cached_property
    def _varying(self) -> list[str]:
        return [name for name in self.results if len({*self.statuses(name)} - {"flaky"}) > 1]

    @property
    def is_inconclusive(self) -> bool:
        return self.is_partial or any(run.unstarted or not run.has_verdicts for run in self.runs)

    def new_failures(self, baseline: Baseline) -> list[str]:
        """The failures that the baseline lacks, less the tests that a change of Python breaks."""
        excused = {c.case for c in self.changes if not c.by_torch and c.kind is not Kind.WARNING}
        return [
            f"{name} on {run.build.version}"
            for run in self.measured
            for name in _not_among(
                {*run.failures} - excused, {*baseline.failures_on(run.build.version)}
            )
        ]

    @functools.cached_property
    def suggestion(self) -> Suggestion | None:
        """The longest run of passing releases, the newest if several are as long."""
        if self.is_inconclusive:
            return None  # a bound would shut out releases that nothing is known against
        verdicts: dict[Version, bool] = {}
        for run in self.runs:
            any_passed = any(result.status == "passed" for result in run.tests.values())
            passes = any_passed and not run.failures
            verdicts[run.build.release] = passes and verdicts.get(run.build.release, True)
        spans = [list(span) for passes, span in groupby(verdicts, verdicts.get) if passes]
        if not spans:
            return None
        span = max(reversed(spans), key=len)
        low, high = span[0], span[-1]
        ends_its_minor = not any(minor_of(v) == minor_of(high) and v > high for v in verdicts)
        top = f"<{high.major}.{high.minor + 1}" if ends_its_minor else f"<={high}"
        specifier = f">={low},{top}"
        inside = sorted(SpecifierSet(specifier).filter(self.releases.known))
        return Suggestion(
            specifier, list(map(str, span)), [str(v) for v in inside if v not in span]
        )

    def statuses(self, test: str) -> list[str]:
        return [result.status if result else ABSENT for result in self.results[test]]

    def _by_cause(self, tests: list[str]) -> list[AlikeTests]:
        groups: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        for test in tests:
            # Not by its numbers, nor by the values that pytest shows for an `assert`.
            gist = re.sub(r"-?\d[\d.e+-]*", "", self._message(test))
            if gist.startswith("assert "):  # which says nothing of a shared reason
                gist = test.partition("[")[0]
            groups[tuple(self.statuses(test)), gist].append(test)
        changes = defaultdict(list)
        for change in self.changes:
            changes[change.case].append(change)
        causes = []
        for (statuses, _), members in groups.items():
            versions = defaultdict(list)
            for run, status in zip(self.measured, statuses, strict=True):
                versions[status].append(run.build.version)
            caveats = [
                f"{change.before.build.version} to {change.after.build.version}: {text}"
                for change in changes[members[0]]
                if change.kind is not Kind.WARNING
                for text in [
                    change.caveat,
                    *moved_packages(change.before.packages, change.after.packages),
                ]
                if text
            ]
            causes.append(AlikeTests(self._message(members[0]), dict(versions), members, caveats))
        return causes

    def _message(self, test: str) -> str:
        results = [result for result in self.results[test] if result and result.message]
        worst = max(results, key=lambda result: result.is_failure, default=None)
        return worst.summary if worst else "not collected on every build"


def _not_among(tests: set[str], known: set[str]) -> list[str]:
    """A test's parameters are in its name, and one may be a secret."""
    return [
        test
        for test in sorted(tests)
        if (name := masked(test)) not in known
        and not (MASK in name and any(same_but_for_secrets(old, name) for old in known))
    ]
