"""What a script does along one series: its ranges, and what changes between them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torchmatrix.builds.build import Build
from torchmatrix.changes.change import Change
from torchmatrix.changes.difference_text import describe
from torchmatrix.changes.history import History
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.observation_text import gist
from torchmatrix.changes.ranges import Range
from torchmatrix.probe.equality import same, unmatched_warnings
from torchmatrix.probe.observation import why_not_measured
from torchmatrix.text import at_most
from torchmatrix.usercode.build_text import moved_packages
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.script_run import ScriptRun, show_ending, show_warning
from torchmatrix.usercode.script.change import ScriptChange, error_mark
from torchmatrix.usercode.script.other_packages import with_other_packages
from torchmatrix.usercode.script.trace_changes import with_divergence
from torchmatrix.usercode.trace.divergence import Explanation

_ERRORS = (Kind.BREAKS, Kind.FIXED)
_MOST_NAMED = 3


class RunGroup(NamedTuple):
    """Runs that are alike, with the changes that lead to them from the last measured group."""

    runs: list[ScriptRun]
    changes: list[ScriptChange]

    @property
    def versions(self) -> list[str]:
        return [run.build.version for run in self.runs]


@dataclass(eq=False)
class ScriptHistory(History[str, ScriptRun, ScriptRun]):
    """The history of a script, by these rules."""

    rules: Rules
    explanations: Mapping[tuple[Build, Build], Explanation] | None = None  # with a trace

    def cell(self, member: ScriptRun) -> ScriptRun:
        return member

    def gap(self, seen: ScriptRun) -> str | None:
        return why_not_measured(seen.observation)

    def classify(self, old: ScriptRun, new: ScriptRun) -> Kind | None:
        explanation = self.explanation(old, new)
        kind = self.rules.kind(old, new, with_output=not explanation.is_drift)
        return Kind.SILENT if explanation.divergences and kind not in _ERRORS else kind

    def explanation(self, old: ScriptRun, new: ScriptRun) -> Explanation:
        return (self.explanations or {}).get((old.build, new.build), Explanation())

    def yardstick(self, found: Range[ScriptRun, ScriptRun]) -> ScriptRun:
        """A trace explains neighbours, and tells drift from a cause itself."""
        return found.members[0 if self.explanations is None else -1]

    def confounder(self, before: ScriptRun, after: ScriptRun) -> tuple[str | None, bool]:
        if self.explanation(before, after).names_a_call:
            return None, True
        return super().confounder(before, after)

    def describe(self, kind: Kind, old: ScriptRun, new: ScriptRun) -> str:
        if kind is Kind.BREAKS:
            before = f" (before, it {show_ending(old)})" if old.exit_code else ""
            return f"now {show_ending(new)}{before}"
        if kind is Kind.FIXED:
            return f"no longer {show_ending(old)}"
        if kind is Kind.SILENT:
            streams = at_most(self.rules.altered(old, new), _MOST_NAMED) or ["the trace"]
            return f"{_listed(streams)} {'differs' if len(streams) == 1 else 'differ'}"
        if same(old.observation, new.observation):
            return "only the version of torch, or how torch words an object, differs"
        return _describe_warnings(old, new) or describe(kind, old.observation, new.observation)

    def between(
        self, old: Range[ScriptRun, ScriptRun], new: Range[ScriptRun, ScriptRun]
    ) -> Change[str, ScriptRun] | None:
        # Small steps can add up to a difference from the first, with none at the boundary.
        ends = (Range([run], [run]) for run in (old.members[-1], self.yardstick(old)))
        return next(filter(None, (History.between(self, end, new) for end in ends)), None)

    @functools.cached_property
    def groups(self) -> list[RunGroup]:
        leading_to = {change.after: self._by_cause(change) for change in self.changes}
        return [
            RunGroup(found.members, leading_to.get(found.members[0], [])) for found in self.ranges
        ]

    def _by_cause(self, change: Change[str, ScriptRun]) -> list[ScriptChange]:
        """A change for each cause that the trace found. The last has the output's evidence."""
        whole, explanation = (
            self._with_evidence(change),
            self.explanation(change.before, change.after),
        )
        found = sorted(explanation.divergences, key=lambda divergence: divergence.is_fatal)
        changes = [with_other_packages(with_divergence(change, divergence)) for divergence in found]
        if not changes or (change.kind in _ERRORS and not found[-1].is_fatal):
            return [*changes, whole]
        last = changes[-1]
        marks = {**whole.marks, **last.marks}
        details = [*last.details, *whole.details]
        if whole.diff and len(changes) > 1:
            details.append("The difference in the output, shown below, is that of all the causes.")
        is_explained = explanation.is_whole
        return [
            *changes[:-1],
            replace(
                last,
                marks=marks,
                details=details,
                diff=whole.diff,
                files=whole.files,
                is_explained=is_explained,
            ),
        ]

    def _with_evidence(self, change: Change[str, ScriptRun]) -> ScriptChange:
        rules, old, new, kind = self.rules, change.before, change.after, change.kind
        explanation = self.explanation(old, new)
        details: list[str] = []
        marks: dict[Kind, Sequence[str]] = {kind: []}
        if kind in _ERRORS:
            marks[kind] = [error_mark(new if kind is Kind.BREAKS else old)]
            if rules.prints_otherwise(old, new) and not explanation.is_whole:
                marks[Kind.SILENT] = []
                details.append("What it prints before that differs too.")
        if warnings := _describe_warnings(old, new):
            lost, gained = unmatched_warnings(old.observation, new.observation)
            marks[Kind.WARNING] = list(map(gist, lost + gained))
            details += [] if kind is Kind.WARNING else [f"Also, it {warnings}."]
        if kind not in (Kind.WARNING, Kind.WORDING) and not explanation.is_torchs_alone:
            details += moved_packages(old.packages, new.packages)
        fields: dict[str, Any] = vars(change) | {"marks": marks}
        files = list(rules.files.diffs(old, new))
        return ScriptChange(**fields, details=details, diff=rules.diff(old, new), files=files)


def _listed(names: Sequence[str]) -> str:
    last = names[-1].removeprefix("and ")
    return f"{', '.join(names[:-1])} and {last}" if names[1:] else last


def _describe_warnings(old: ScriptRun, new: ScriptRun) -> str:
    lost, gained = unmatched_warnings(old.observation, new.observation)
    clauses = [f"now warns {show_warning(new, warning)}" for warning in gained]
    clauses += [f"no longer warns {show_warning(old, warning)}" for warning in lost]
    return "; ".join(at_most(clauses, 2))
