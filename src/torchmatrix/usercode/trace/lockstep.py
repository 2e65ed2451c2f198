"""Run the newer build in step with the older one's record, until no symptom is left to explain."""

import functools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.changes.coverage import Omission
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.settings import STILL_LEADING
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.script_run import ScriptRun, show_ending
from torchmatrix.usercode.runs.steps import Jump, first_jump, first_other_pattern
from torchmatrix.usercode.trace.events import CallReport, Events, read_events
from torchmatrix.usercode.trace.lab import Lab, beside
from torchmatrix.usercode.trace.output_steps import OutputSteps, Spans

SymptomKey = tuple[str, ...]

ENDING: SymptomKey = ("ending",)
_MOST_ROUNDS = 5  # of adding windows
_MOST_EXPERIMENTS = 4
_SURELY_NO_ROUNDING = 0.05


@dataclass
class Followed:
    """One run of the newer build, and what still differs in it from the leader's."""

    run: ScriptRun
    events: Events
    symptoms: dict[SymptomKey, CallReport | None]


class Blame(NamedTuple):
    """A latent difference, and the symptoms that went away when it was taken over."""

    origin: CallReport
    symptoms: dict[SymptomKey, CallReport | None]


@dataclass
class Lockstep:
    """The recorded runs of two builds. `folder` holds the leader's record."""

    lab: Lab
    rules: Rules
    old: ScriptRun
    new: ScriptRun
    folder: Path
    holes: list[Omission] = field(default_factory=list)
    blames: list[Blame] = field(default_factory=list)
    unsettled: Jump | None = None  # the first parting that no window holds
    uncompared: int | None = None  # the first step that drift would have to be shown in, and is not
    _taken_over: list[str] = field(default_factory=list)
    _closely: list[list[int]] = field(default_factory=list)
    _functions: bool = True

    @property
    def versions(self) -> tuple[str, str]:
        return self.old.build.version, self.new.build.version

    @property
    def taken(self) -> list[CallReport]:
        """What was taken over beyond rounding, and is no finding."""
        return [report for report in self.followed.events.reports if report.verdict == "taken"]

    def counts(self, report: CallReport) -> bool:
        """An error that the program catches may only be a library's way of asking."""
        if report.aspect != "error":
            return True
        errors = (run.observation.get("error") for run in (self.old, self.new))
        fatal = {error["type"] for error in errors if error}
        is_fatal = bool(fatal & {report.old, report.new, "SystemExit"})
        return is_fatal and not ends_alike(self.old, self.new)

    def run(self) -> None:
        """The first window and the last step are always recorded. Then so is each parting.

        Until a cause is found, so are ever more of the steps that lead to another output.
        """
        self._output = output = OutputSteps(self.rules, self.old, self.new)
        spans = output.first_spans
        windows = {
            name: {1, max(1, blocks[-1].step - 2)}
            for name, blocks in self.old.steps.items()
            if blocks
        }
        partings = self._partings(self.old, self.new, Events())
        for _ in range(_MOST_ROUNDS):
            for process, jump in partings:
                windows.setdefault(process, {1}).add(max(1, jump.after))
                # A block may be longer than a window, and then the next round needs its very step.
                self._closely.append([jump.after, jump.step])
            starts = {process: sorted(steps) for process, steps in windows.items()}
            self.followed = self._lead_and_follow(starts, spans)
            self._experiment()
            partings = self._partings(self.leader, self.followed.run, self.record)
            is_recurring = self.blames or any(
                r.verdict == "finding" for r in self.followed.events.reports
            )
            wider = self._wider(spans)
            is_settled = not partings or (
                is_recurring and any(self.record.covers(p, j.after) for p, j in partings)
            )
            if is_settled and wider == spans:
                break
            spans = wider
        self.unsettled = next((jump for _, jump in partings), None)
        needed = output.every_step if self._has_leftovers else output.spans
        self.uncompared = output.first_uncompared(self.record, needed)

    @property
    def _has_leftovers(self) -> bool:
        """Whether the output differs by something that steps between the windows may have made."""
        stays = any(key[0] == "output" for key in self.followed.symptoms)
        return self._output.differs and bool(stays or self.taken)

    def _wider(self, spans: Spans) -> Spans:
        output, reports = self._output, self.followed.events.reports
        has_cause = self.blames or any(
            r.verdict == "finding" and r.size > _SURELY_NO_ROUNDING and self.counts(r)
            for r in reports
        )
        if has_cause or spans == output.every_step or not ends_alike(self.old, self.new):
            return spans
        if spans != output.spans and output.first_uncompared(self.record, output.spans):
            return output.every_step if self.taken else output.spans
        is_lacking = self._has_leftovers and output.first_uncompared(self.record, output.every_step)
        return output.every_step if is_lacking else spans

    def _lead_and_follow(self, windows: dict[str, list[int]], spans: Spans) -> Followed:
        """Where runs may go side by side, the follower keeps a step behind the leader."""
        for path in self.folder.iterdir():
            path.unlink()
        settings = {"role": "lead", "windows": windows, "spans": spans, **self._shared_settings()}
        follow = functools.partial(self._run_follower, self._taken_over)
        (self.folder / STILL_LEADING).touch()
        with beside(follow, starts_now=self.lab.is_shared) as follower:
            self.leader = self.lab.run(self.old.build, "recording its calls", settings)
            (self.folder / STILL_LEADING).unlink()
            self.record = read_events(self.leader.events)
            if ends_alike(self.leader, self.old) and not self.leader.is_second_try:
                return self._with_symptoms(follower())
        if ends_alike(self.leader, self.old):  # it wrote its record anew under the follower
            return self._follow(self._taken_over)
        if not self._functions:
            raise CannotMeasure(f"with its calls recorded it {show_ending(self.leader)}")
        reason = f"with them intercepted it {show_ending(self.leader)}"
        self.holes.append(Omission("calls of functions", reason))
        self._functions = False
        return self._lead_and_follow(windows, spans)

    def _follow(self, taken_over: list[str]) -> Followed:
        return self._with_symptoms(self._run_follower(taken_over))

    def _run_follower(self, taken_over: list[str]) -> ScriptRun:
        error = self.new.observation.get("error") if not ends_alike(self.old, self.new) else None
        settings = {"role": "follow", "take_over": taken_over, "fatal": error and error["type"]}
        return self.lab.run(
            self.new.build, "following those calls", settings | self._shared_settings()
        )

    def _with_symptoms(self, run: ScriptRun) -> Followed:
        events = read_events(run.events)
        symptoms: dict[SymptomKey, CallReport | None] = {}
        for report in events.reports:
            follows_on = report.has_latent_input or report.has_other_input
            if report.verdict == "symptom" or follows_on or report.aspect == "error":
                symptoms.setdefault(report.identity, report)
        if not ends_alike(self.leader, run):
            symptoms[ENDING] = None
        else:
            staying = self._output.staying(self.leader, run, self.record)
            symptoms |= {("output", line): None for line in staying}
        return Followed(run, events, symptoms)

    def _experiment(self) -> None:
        """Take over one more kind of latent difference at a time, and see what goes away."""
        tried = set(self._taken_over)
        for _ in range(_MOST_EXPERIMENTS):
            before = self.followed
            latent = [r for r in before.events.reports if r.can_take_over and r.call not in tried]
            if not (latent and before.symptoms):
                return
            name = latent[0].call
            tried.add(name)
            after = self._follow([*self._taken_over, name])
            staying = {(report.identity, report.step) for report in after.events.reports}
            gone = {
                key: report
                for key, report in before.symptoms.items()
                if key not in after.symptoms and not (report and (key, report.step) in staying)
            }
            if gone:
                self._taken_over.append(name)
                self.blames.append(Blame(_origin_of(gone, name, before.events.reports), gone))
                self.followed = after

    def _partings(self, old: ScriptRun, new: ScriptRun, record: Events) -> list[tuple[str, Jump]]:
        """The first of each process outside the windows, after each of which the runs are equal."""
        found = []
        for process in old.steps.keys() & new.steps.keys():
            ends = [int(end) for _, end in record.windows.get(process, [[1, 1]]) if end < math.inf]
            logs = old.steps[process], new.steps[process]
            jumps = (find(*logs, end) for end in ends for find in (first_jump, first_other_pattern))
            outside = [jump for jump in jumps if jump and not record.covers(process, jump.step)]
            if outside:
                found.append((process, min(outside)))
        return found

    def _shared_settings(self) -> dict[str, Any]:
        return {"record": str(self.folder), "functions": self._functions, "closely": self._closely}


def _origin_of(
    gone: dict[SymptomKey, CallReport | None], call: str, reports: list[CallReport]
) -> CallReport:
    """Of the latent differences of that call, the last before the first symptom."""
    first = next(filter(None, gone.values()), None)
    earlier = reports[: reports.index(first)] if first else reports
    latent = [
        [r for r in some if r.can_take_over and r.call == call] for some in (earlier, reports)
    ]
    return latent[0][-1] if latent[0] and (first or ENDING in gone) else latent[1][0]
