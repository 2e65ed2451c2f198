"""What one test, or one warning, does along the releases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchmatrix.changes.change import Change
from torchmatrix.changes.history import History
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.observation_text import gist
from torchmatrix.changes.ranges import Range
from torchmatrix.probe.equality import is_incidental, is_reworded, tidy
from torchmatrix.probe.observation import Message
from torchmatrix.usercode.suite.suite_run import WHOLE_SUITE, SuiteResult, SuiteRun, SuiteWarning


class SuiteTestHistory(History[str, SuiteRun, SuiteResult]):
    """What one test did along one series."""

    def cell(self, member: SuiteRun) -> SuiteResult:
        return member.result_of(self.case) or SuiteResult("skipped")

    def gap(self, seen: SuiteResult) -> str | None:
        return None if seen.status in ("passed", "failed") or seen.is_xfail else seen.status

    def classify(self, old: SuiteResult, new: SuiteResult) -> Kind | None:
        if old.is_failure == new.is_failure:
            return None
        return Kind.BREAKS if new.is_failure else Kind.FIXED

    def describe(self, kind: Kind, old: SuiteResult, new: SuiteResult) -> str:
        if kind is Kind.BREAKS:
            return f"now fails: {new.summary}"
        return "is now expected to fail" if new.is_xfail else "now passes"


@dataclass(eq=False)
class WarningHistory(History[str, SuiteRun, bool | None]):
    """Whether each build gives a warning. Any test may, as many warnings come once a process."""

    warning: SuiteWarning
    givers: set[SuiteRun]

    def cell(self, member: SuiteRun) -> bool | None:
        if member in self.givers:
            return True
        result = member.result_of(self.case)
        return False if self.case == WHOLE_SUITE or (result and result.status == "passed") else None

    def gap(self, seen: bool | None) -> str | None:
        return "its test did not pass" if seen is None else None

    def classify(self, old: bool | None, new: bool | None) -> Kind | None:
        return None if old == new else Kind.WARNING

    def describe(self, kind: Kind, old: bool | None, new: bool | None) -> str:
        verb = "now warns" if new else "no longer warns"
        return f"{verb} {gist(self.warning.message)}, at {self.warning.place}"

    def between(
        self, old: Range[SuiteRun, bool | None], new: Range[SuiteRun, bool | None]
    ) -> Change[str, SuiteRun] | None:
        change = super().between(old, new)
        return change and replace(change, marks={Kind.WARNING: [gist(self.warning.message)]})


def distinct_warnings(runs: Sequence[SuiteRun]) -> list[tuple[SuiteWarning, set[SuiteRun]]]:
    """Those that count, each with the runs that give it.

    A later build's rewording is not another warning. One that comes beside the old text is.
    """
    found: list[tuple[SuiteWarning, set[SuiteRun]]] = []
    by_text: dict[tuple[str, str], set[SuiteRun]] = {}
    for run in runs:
        counted = [w for w in run.warnings if "at" in w.message or not is_incidental(w.message)]
        for warning in counted:
            by_text.get(_key(warning.message), set()).add(run)
        gone = [(old, givers) for old, givers in found if run not in givers]
        for warning in (w for w in counted if _key(w.message) not in by_text):
            alike = [givers for old, givers in gone if _is_alike(old.message, warning.message)]
            if not alike:
                alike = [set()]
                found.append((warning, alike[0]))
            for givers in alike:
                givers.add(run)
            by_text[_key(warning.message)] = alike[0]
    return found


def _key(message: Message) -> tuple[str, str]:
    return message["type"], re.sub(r"\d+|(?<!\S)\S*[/\\]\S*", "", tidy(message["text"]))


def _is_alike(one: Message, other: Message) -> bool:
    return one["type"] == other["type"] and is_reworded(tidy(one["text"]), tidy(other["text"]))
