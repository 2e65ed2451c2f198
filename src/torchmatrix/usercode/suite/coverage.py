"""Which tests of a suite were compared, and which were not."""

from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.changes.gate import Gate
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.series import in_rows
from torchmatrix.probe.watching import MOST_WARNINGS
from torchmatrix.text import count
from torchmatrix.usercode.suite.findings import SuiteFindings
from torchmatrix.usercode.suite.suite_run import SuiteRun

_DECIDED = ("passed", "failed", "flaky")


def suite_coverage(findings: SuiteFindings, gate: Gate) -> Coverage:
    coverage = Coverage()
    coverage.add_unmeasured((run.build, run.not_measured) for run in findings.runs)
    for run in findings.measured:
        _add_run(coverage, run, gate)
    for series in in_rows(findings.measured):
        if coverage.has_two([run.build for run in series.members]):
            _add_tests(coverage, findings, series.members, gate)
    return coverage


def _add_run(coverage: Coverage, run: SuiteRun, gate: Gate) -> None:
    version = run.build.version
    if not run.has_verdicts:
        reason = next(iter(run.results.values())).summary
        coverage.holes.append(Omission(f"torch {version}", f"all tests were skipped: {reason}"))
    if run.unstarted:
        what = f"{count(run.unstarted, 'test')} on {version}"
        coverage.holes.append(Omission(what, "pytest stopped before them"))
    if Kind.WARNING in gate.kinds and not run.sees_warnings:
        coverage.holes.append(Omission("warnings", "pytest runs with -p no:warnings"))
    if Kind.WARNING in gate.kinds and len(run.warnings) >= MOST_WARNINGS:
        coverage.holes.append(Omission("later warnings", f"the first {MOST_WARNINGS} are kept"))


def _add_tests(
    coverage: Coverage, findings: SuiteFindings, runs: list[SuiteRun], gate: Gate
) -> None:
    accepted = set(gate.baseline.failures_on(runs[-1].build.version))
    ran = {name for run in runs for name in run.tests}
    compared, failing, skipped = 0, [], 0
    for name in findings.results:
        results = [result for run in runs if (result := run.result_of(name))]
        statuses = [result.status for result in results if result.status in _DECIDED]
        if "failed" in statuses and any(result.is_xfail for result in results):
            compared += 1
        elif statuses == ["failed"] and name not in accepted:
            # If its id holds the version of torch, it may have passed under another name.
            coverage.holes.append(Omission(name, "it fails on the one build that runs it"))
        elif len(statuses) < 2:
            skipped += 1
        elif set(statuses) == {"failed", "flaky"}:
            coverage.holes.append(Omission(name, "it is flaky on one build, and fails on another"))
        elif set(statuses) != {"failed"}:
            compared += 1
        elif name in ran or name in accepted:
            failing.append(results[0])
        else:
            coverage.holes.append(Omission(name, f"no build collects it: {results[0].summary}"))
    if compared:
        coverage.compared.append(f"{count(compared + len(failing), 'test')} on {len(runs)} builds")
    elif failing:
        reason = f"each fails on every build, the first with {failing[0].summary}"
        coverage.holes.append(Omission(count(len(failing), "test"), reason))
    elif not coverage.holes:
        coverage.holes.append(Omission("every test", "none ran on two of the builds"))
    if skipped:
        coverage.left_out.append(
            Omission(count(skipped, "test"), "skipped, or run on one build alone")
        )
