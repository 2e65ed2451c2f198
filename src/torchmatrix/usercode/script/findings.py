"""All that the runs of one script show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchmatrix.builds.build import Build
from torchmatrix.builds.selection import Selection
from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.changes.releases import Releases, known_releases
from torchmatrix.changes.series import in_rows
from torchmatrix.text import count
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.script_runner import RUNS_PER_BUILD, ScriptRunner
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.coverage import script_coverage
from torchmatrix.usercode.script.history import RunGroup, ScriptHistory
from torchmatrix.usercode.script.numbers import Numbers, numbers_along
from torchmatrix.usercode.script.trace_coverage import trace_notes
from torchmatrix.usercode.trace.divergence import Explanation
from torchmatrix.usercode.trace.investigation import investigate
from torchmatrix.usercode.trace.lab import Lab

Explanations = dict[tuple[Build, Build], Explanation]


@dataclass(frozen=True)
class ScriptFindings:
    """The history of a script in each series."""

    name: str
    histories: list[ScriptHistory]
    releases: Releases
    rules: Rules
    coverage: Coverage
    notes: list[str]
    explanations: Explanations

    @property
    def groups(self) -> list[RunGroup]:
        return [group for history in self.histories for group in history.groups]

    @property
    def runs(self) -> list[ScriptRun]:
        return [run for history in self.histories for run in history.series.members]

    @property
    def numbers(self) -> list[Numbers]:
        return [found for history in self.histories for found in numbers_along(history)]

    @property
    def changes(self) -> list[ScriptChange]:
        return [change for group in self.groups for change in group.changes]


def run_script(runner: ScriptRunner, selection: Selection) -> ScriptFindings:
    builds, releases = len(selection.offers), known_releases(selection.listed_releases)
    runner.script.check_syntax(selection.offers)
    runner.engine.progress.note(
        f"{runner.script.name} will run {RUNS_PER_BUILD * builds} times {runner.workspace.where}, "
        f"with your rights: twice on {'each of ' if builds > 1 else ''}{count(builds, 'build')}."
        + (" The trace then runs it again." if runner.script.trace else "")
    )
    explanations: Explanations = {}

    def explained_changes() -> list[ScriptChange]:
        for series in in_rows(list(runner.runs.values())):
            for old, new in pairwise(series.measured):
                add_explanation(runner, old, new, explanations)
        return compare_runs(runner, releases, explanations).changes

    runner.measure_all(selection, explained_changes)
    findings = compare_runs(runner, releases, explanations)
    findings.coverage.add_selection(selection)
    if runner.script.trace and runner.interrupted:
        findings.coverage.holes.append(Omission("the trace", "the run was interrupted"))
    return findings


def add_explanation(
    runner: ScriptRunner, old: ScriptRun, new: ScriptRun, known: Explanations
) -> None:
    """Make sure that two runs do not differ by chance. With a trace, add to `known` why they do."""
    if (old.build, new.build) in known or not (old.has_measurements and new.has_measurements):
        return
    runner.rule_out_chance(old, new)
    if not (runner.script.trace and old.has_measurements and new.has_measurements):
        return
    if found := investigate(Lab(runner, runner.script), runner.rules(), old, new):
        known[old.build, new.build] = found


def compare_runs(
    runner: ScriptRunner,
    releases: Releases,
    explanations: Explanations,
    only: Sequence[ScriptRun] = (),
    *,
    by_exit_code: bool = False,
) -> ScriptFindings:
    script, runs = runner.script, list(runner.runs.values())
    rules = runner.rules()
    histories = [
        ScriptHistory(script.name, series, releases, rules, explanations if script.trace else None)
        for series in in_rows(only or runs, runner.controls)
    ]
    notes = [f"--ignore {p.pattern!r} has no effect: nothing matches it." for p in rules.unused]
    notes += [
        f"--ignore-file {pattern!r} has no effect: no run writes such a file."
        for pattern in script.ignored_files
        if not any(pattern in run.ignored_files for run in runs)
    ]
    if script.expects_error and not any(run.exit_code for run in runs):
        notes.append("--expect-error has no effect: the script fails on no build.")
    if script.trace:
        notes += trace_notes(script, histories)
    notes += runner.workspace.notes()
    coverage = script_coverage(script, histories, rules, by_exit_code=by_exit_code)
    return ScriptFindings(script.name, histories, releases, rules, coverage, notes, explanations)
