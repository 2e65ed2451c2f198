"""Run the newer build in step with the older one's record, until no symptom is left to explain."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.changes.coverage import Omission
from torchmatrix.errors import CannotMeasure
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.output import shape_of, tokens_of
from torchmatrix.usercode.runs.script_run import ScriptRun, show_ending
from torchmatrix.usercode.runs.steps import Jump, first_jump, first_other_pattern
from torchmatrix.usercode.trace.events import CallReport, Events, read_events
from torchmatrix.usercode.trace.lab import Lab

SymptomKey = tuple[str, ...]

ENDING: SymptomKey = ("ending",)
_MOST_ROUNDS = 4  # of adding a window
_MOST_EXPERIMENTS = 4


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
    _taken_over: list[str] = field(default_factory=list)
    _closely: list[list[int]] = field(default_factory=list)
    _functions: bool = True

    @property
    def versions(self) -> tuple[str, str]:
        return self.old.build.version, self.new.build.version

    def counts(self, report: CallReport) -> bool:
        """An error that the program catches may only be a library's way of asking."""
        if report.aspect != "error":
            return True
        errors = (run.observation.get("error") for run in (self.old, self.new))
        fatal = {error["type"] for error in errors if error}
        is_fatal = bool(fatal & {report.old, report.new, "SystemExit"})
        return is_fatal and not ends_alike(self.old, self.new)

    def run(self) -> None:
        """The first window and the last step are always recorded. Then so is each parting."""
        windows = {
            name: {1, max(1, blocks[-1].step - 1)}
            for name, blocks in self.old.steps.items()
            if blocks
        }
        partings = self._partings(self.old, self.new, Events())
        for _ in range(_MOST_ROUNDS):
            for process, jump in partings:
                windows.setdefault(process, {1}).add(max(1, jump.after))
                # A block may be longer than a window, and then the next round needs its very step.
                self._closely.append([jump.after, jump.step])
            self._lead({process: sorted(starts) for process, starts in windows.items()})
            self.followed = self._follow(self._taken_over)
            self._experiment()
            partings = self._partings(self.leader, self.followed.run, self.record)
            is_recurring = self.blames or any(
                r.verdict == "finding" for r in self.followed.events.reports
            )
            if not partings or (
                is_recurring and any(self.record.covers(p, j.after) for p, j in partings)
            ):
                break
        self.unsettled = next((jump for _, jump in partings), None)

    def _lead(self, windows: dict[str, list[int]]) -> None:
        for path in self.folder.iterdir():
            path.unlink()
        settings = {"role": "lead", "windows": windows, **self._shared_settings()}
        self.leader = self.lab.run(self.old.build, "recording its calls", settings)
        self.record = read_events(self.leader.events)
        if ends_alike(self.leader, self.old):
            return
        if not self._functions:
            raise CannotMeasure(f"with its calls recorded it {show_ending(self.leader)}")
        reason = f"with them intercepted it {show_ending(self.leader)}"
        self.holes.append(Omission("calls of functions", reason))
        self._functions = False
        self._lead(windows)

    def _follow(self, taken_over: list[str]) -> Followed:
        error = self.new.observation.get("error") if not ends_alike(self.old, self.new) else None
        settings = {"role": "follow", "take_over": taken_over, "fatal": error and error["type"]}
        run = self.lab.run(
            self.new.build, "following those calls", settings | self._shared_settings()
        )
        events = read_events(run.events)
        symptoms: dict[SymptomKey, CallReport | None] = {}
        for report in events.reports:
            if report.verdict == "symptom" or report.has_latent_input or report.aspect == "error":
                symptoms.setdefault(report.identity, report)
        if not ends_alike(self.leader, run):
            symptoms[ENDING] = None
        elif self.rules.prints_otherwise(self.leader, run):
            symptoms |= {("output", line): None for line in self._altered_lines(run)}
        return Followed(run, events, symptoms)

    def _altered_lines(self, run: ScriptRun) -> list[str]:
        """Between windows the numbers drift, so then only lines of another shape count."""
        altered = [line for line in self.rules.diff(self.leader, run) if line[0] in "-+"]
        if self.record.is_whole:
            return altered
        shapes = [Counter(shape_of(tokens_of(x[1:])) for x in altered if x[0] == s) for s in "-+"]
        return [x for x in altered if len({c[shape_of(tokens_of(x[1:]))] for c in shapes}) > 1]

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
