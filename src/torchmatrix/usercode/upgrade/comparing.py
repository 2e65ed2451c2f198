"""Two sides, compared as `run --trace` compares two builds, and the verdict that this allows."""

import functools
import sys
from dataclasses import dataclass
from enum import Enum

from torchmatrix.builds.build import Build
from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.changes.series import Series
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.script_run import ScriptRun, show_ending
from torchmatrix.usercode.runs.steps import has_steps
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.coverage import script_coverage
from torchmatrix.usercode.script.history import ScriptHistory
from torchmatrix.usercode.trace.divergence import Divergence, Explanation
from torchmatrix.usercode.trace.events import CallReport
from torchmatrix.usercode.trace.investigation import investigate
from torchmatrix.usercode.upgrade.bench import PYTESTS_OWN_OUTPUT, Bench, BenchLab

_HARMLESS = (Kind.WARNING, Kind.WORDING)


class Verdict(str, Enum):
    SAME = "same"
    SAME_BUT_DRAWS = "same-but-draws"
    DIFFERS = "differs"
    NOT_COMPARED = "not-compared"

    @property
    def is_proof(self) -> bool:
        return self in (Verdict.SAME, Verdict.SAME_BUT_DRAWS)


@dataclass(eq=False)
class Comparison:
    """What two sides did, and why they differ."""

    bench: Bench
    old: ScriptRun
    new: ScriptRun
    rules: Rules
    explanation: Explanation | None = None  # None if the trace had nothing to do
    has_calls: bool = True

    @functools.cached_property
    def history(self) -> ScriptHistory:
        old, new = self.old.build, self.new.build
        series = Series(old.source, old.kind, old.platform, "cpu", [self.old, self.new], [])
        explanations = {(old, new): self.explanation} if self.explanation else {}
        name = self.bench.script.name
        return ScriptHistory(name, series, known_releases(()), self.rules, explanations)

    @property
    def changes(self) -> list[ScriptChange]:
        return [change for group in self.history.groups for change in group.changes]

    @property
    def differences(self) -> list[ScriptChange]:
        """Of a program that does not repeat itself, only an error shows anything."""
        return [
            change
            for change in self.changes
            if change.kind not in _HARMLESS and (self._is_steady or change.kind is not Kind.SILENT)
        ]

    @property
    def divergences(self) -> list[Divergence]:
        return self.explanation.divergences if self.explanation else []

    @property
    def has_only_draws(self) -> bool:
        """Of the causes that were found."""
        return bool(self.divergences) and all(map(is_draw, self.divergences))

    @property
    def is_worth_tracing(self) -> bool:
        if not (self.old.has_measurements and self.new.has_measurements):
            return False
        return self._is_steady or not ends_alike(self.old, self.new)

    @functools.cached_property
    def coverage(self) -> Coverage:
        coverage = script_coverage(
            self.bench.script, [self.history], self.rules, by_exit_code=False
        )
        if not (self.old.has_measurements and self.new.has_measurements):
            coverage.holes = [hole for hole in coverage.holes if hole.is_unmeasured]
            return coverage
        if self.old.exit_code:
            coverage.holes = [h for h in coverage.holes if "--expect-error" not in h.reason]
            coverage.holes.insert(0, failure_of(self.old, is_suite=self.bench.is_suite))
        elif self.bench.is_suite and not self.tests_passed:
            coverage.holes.append(Omission("the tests", "none of them ran"))
        elif not (self.has_calls and self.old.steps):
            coverage.holes.append(Omission("torch", "the run computes nothing with it"))
        elif self.explanation and not (self.explanation.is_whole or coverage.holes):
            reason = "it is not shown that nothing else differs"
            coverage.holes.append(Omission("the rest of the calls", reason))
        if self.bench.is_suite:
            ours = f"text that matches {PYTESTS_OWN_OUTPUT.pattern!r}"
            printed = Omission("what the tests print", "their outcomes count instead")
            coverage.left_out = [printed if one.what == ours else one for one in coverage.left_out]
        return coverage

    @property
    def tests_passed(self) -> int:
        return sum(line.endswith(": passed") for line in self.rules.lines(self.old, "stdout"))

    @property
    def verdict(self) -> Verdict:
        found = self.explanation
        # With no hole to excuse it, what the draws do not explain is a difference.
        may_be_draws = self.has_only_draws and found and (found.is_whole or found.holes)
        if self.differences and not (may_be_draws and ends_alike(self.old, self.new)):
            return Verdict.DIFFERS
        if not self.coverage.is_full:
            return Verdict.NOT_COMPARED
        return Verdict.SAME_BUT_DRAWS if self.differences else Verdict.SAME

    @functools.cached_property
    def _is_steady(self) -> bool:
        plain = Comparison(self.bench, self.old, self.new, self.rules).history
        holes = script_coverage(self.bench.script, [plain], self.rules, by_exit_code=False).holes
        return not any(hole.is_unmeasured for hole in holes)


def plainly(bench: Bench, old: Build, new: Build) -> Comparison:
    """From the runs that they have had."""
    first, second = bench.runs[old], bench.runs[new]
    if second.missing_module and not first.missing_module and old.version != new.version:
        lack = f"it lacks the module {second.missing_module}; add its package with --with"
        second = bench.unmeasured(new, lack)
    return Comparison(bench, first, second, Rules([first, second], bench.script.ignored))


def traced(plain: Comparison) -> Comparison:
    """Other draws part the runs wherever no call is recorded, so then all steps must be."""
    if not plain.is_worth_tracing:
        return plain
    comparison = _traced(plain, BenchLab(plain.bench, plain.bench.script))
    found = comparison.explanation
    if found and found.extent and not found.is_whole and comparison.has_only_draws:
        every_step = {process: [(1, sys.maxsize)] for process in plain.old.steps}
        return _traced(plain, BenchLab(plain.bench, plain.bench.script, every_step))
    return comparison


def is_draw(divergence: Divergence) -> bool:
    """Whether a call was seen to draw other numbers, which could be from the same distribution."""
    report = divergence.site
    if divergence.aspect != "random" or divergence.is_suspect or divergence.is_fatal:
        return False
    return isinstance(report, CallReport) and (report.aspect == "random" or report.is_alike)


def failure_of(run: ScriptRun, *, is_suite: bool) -> Omission:
    today = f"on {run.build.version} already"
    if is_suite:
        reason = f"pytest {show_ending(run)} {today}; select those that pass, with -k or --deselect"
        return Omission("the tests that fail", reason, True)
    return Omission("the run", f"it {show_ending(run)} {today}; mend that first", True)


def _traced(plain: Comparison, lab: BenchLab) -> Comparison:
    explanation = investigate(lab, plain.rules, plain.old, plain.new)
    has_calls = has_steps(plain.old.steps) or any(lab.recorded)
    return Comparison(plain.bench, plain.old, plain.new, plain.rules, explanation, has_calls)
