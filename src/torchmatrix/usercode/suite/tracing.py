"""`test --trace`: trace each test that depends on the release, as a program of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from torchmatrix.changes.change import Change
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Releases
from torchmatrix.display.terminal import line
from torchmatrix.environments.log_follower import START_UP_ALLOWANCE
from torchmatrix.errors import CannotMeasure
from torchmatrix.usercode.launch.programs import Module
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.script_runner import Script
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.text import change_lines
from torchmatrix.usercode.script.trace_changes import with_divergence
from torchmatrix.usercode.suite.findings import SuiteFindings
from torchmatrix.usercode.suite.suite_run import SuiteRun
from torchmatrix.usercode.suite.suite_runner import SuiteRunner
from torchmatrix.usercode.trace.investigation import investigate
from torchmatrix.usercode.trace.lab import Lab
from torchmatrix.usercode.trace.reproducers import Reproducers
from torchmatrix.usercode.trace.text import summary_of

_PYTESTS_OUTPUT = re.compile(".+")


@dataclass
class TracedTests:
    """The causes that were found, each as a change of its test."""

    changes: list[ScriptChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, runner: SuiteRunner, findings: SuiteFindings) -> None:
        changes = [c for c in findings.changes if c.by_torch and c.kind is not Kind.WARNING]
        if not changes:
            self.notes.append("--trace has no effect: no test depends on the release.")
        for change in changes:
            try:
                self._add(runner, change)
            except CannotMeasure as error:
                self.notes.append(f"{change.case} is not traced: {error}.")

    def lines(self, releases: Releases, reproducers: Reproducers) -> Iterator[str]:
        for test, changes in groupby(self.changes, lambda change: change.case):
            yield line(f"The trace of {test}", style="heading")
            for change in changes:
                yield from change_lines(change, releases, reproducers, everything=False)
            yield line()

    def _add(self, runner: SuiteRunner, change: Change[str, SuiteRun]) -> None:
        plugin = ["-p", "torchmatrix.probe.one_test", f"--torchmatrix-test={change.case}"]
        timeout = runner.timeout + START_UP_ALLOWANCE
        script = Script(Module("pytest"), [*plugin, *runner.arguments], timeout, seed=runner.seed)
        lab = Lab(runner, script)
        old, new = (
            lab.run(side.build, f"tracing {change.case}", {})
            for side in (change.before, change.after)
        )
        if ends_alike(old, new):
            raise CannotMeasure("on its own it ends alike on both builds")
        explanation = investigate(lab, Rules([old, new], [_PYTESTS_OUTPUT]), old, new)
        if explanation is None or explanation.holes:
            reason = explanation.holes[0] if explanation else "it fails before it imports torch"
            self.notes.append(f"{change.case} is not wholly traced: {reason}.")
        if explanation:
            versions = old.build.version, new.build.version
            self.notes.append(f"{change.case}: {summary_of(explanation, versions)}")
            if explanation.divergences and explanation.is_torchs_alone:
                self.notes.append(f"{change.case}: so Python and other packages are ruled out.")
            for divergence in explanation.divergences:
                self.changes.append(with_divergence(change, replace(divergence, is_fatal=True)))
