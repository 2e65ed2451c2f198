"""From two runs that differ to their causes: record, follow, replay, and judge what is left."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Iterator

from torchmatrix.changes.coverage import Omission
from torchmatrix.errors import CannotMeasure
from torchmatrix.text import at_most
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.steps import first_jump
from torchmatrix.usercode.trace import wording
from torchmatrix.usercode.trace.divergence import Divergence, Explanation, show_call, show_place
from torchmatrix.usercode.trace.events import CallReport, HookCall
from torchmatrix.usercode.trace.lab import Lab, beside
from torchmatrix.usercode.trace.lockstep import ENDING, Blame, Lockstep
from torchmatrix.usercode.trace.matching import add_causes, known_findings, once_per_cause
from torchmatrix.usercode.trace.own_lines import branch_behind, error_in
from torchmatrix.usercode.trace.proofs import Replayed, prove_hooks, proven, replay
from torchmatrix.usercode.trace.suspects import (
    BEYOND_A_BACKWARDS_ROUNDING,
    first_sign,
    is_behind_error,
    latent_suspect,
    nearest,
)

_TAKEN_OVER = ("value", "gradient", "random", "none", "sharing")


def investigate(lab: Lab, rules: Rules, old: ScriptRun, new: ScriptRun) -> Explanation | None:
    """None if a run never imported torch.

    Runs that look alike are followed too: an evaluation can differ in a last digit, or in what
    it sends to a dashboard.
    """
    is_alike = ends_alike(old, new) and not rules.prints_otherwise(old, new)
    if not (old.steps and new.steps):
        return None
    with lab.runner.engine.store.scratch() as folder:
        lockstep = Lockstep(lab, rules, old, new, folder)
        check = functools.partial(known_findings, lab, old.build, new.build)
        try:
            with beside(check, starts_now=lab.is_shared and not is_alike) as known:
                lockstep.run()
                explanation = _Inquiry(lockstep, is_alike).explanation()
                add_causes(explanation.divergences, known)
            explanation.divergences = once_per_cause(explanation.divergences)
            with contextlib.suppress(CannotMeasure):  # a hook is a cause without its reproducer
                prove_hooks(lab, (old.build, new.build), folder, explanation.divergences)
            return explanation
        except CannotMeasure as error:
            what = f"the calls of {old.build.version} and {new.build.version}"
            return Explanation(holes=[Omission(what, str(error), True)])


class _Inquiry:
    """Weighs what the recorded runs of two builds reported."""

    def __init__(self, lockstep: Lockstep, looks_alike: bool) -> None:
        self.lockstep, self.reports = lockstep, lockstep.followed.events.reports
        old, new = lockstep.old, lockstep.new
        self.versions = lockstep.versions
        self.ends_differ = not ends_alike(old, new)
        jumps = (first_jump(blocks, new.steps.get(name, [])) for name, blocks in old.steps.items())
        self.looks_alike = looks_alike
        self.visibly_differ = not looks_alike or any(jumps)
        self.holes = list(lockstep.holes)
        self.unconfirmed: list[CallReport] = []  # they differ, and are not shown to be causes

    def explanation(self) -> Explanation:
        findings = [r for r in self.reports if r.verdict == "finding" and self.lockstep.counts(r)]
        sightings: dict[tuple[str, ...], list[CallReport]] = {}
        for report in findings:
            sightings.setdefault(report.identity, []).append(report)
        for same in [same for same in sightings.values() if same[0].kind != "backward"]:
            # That the first is rounding says nothing of a wider one.
            widest = max(same, key=lambda report: report.size)
            if same[0].size < min(widest.size / 2, BEYOND_A_BACKWARDS_ROUNDING):
                sightings[(*widest.identity, "widest")] = [widest]
        blames = [blame for blame in self.lockstep.blames if self._matters(blame, bool(findings))]
        suspect = latent_suspect(self.lockstep)
        asked = [
            *sightings.values(),
            *([b.origin] for b in blames),
            *([[suspect]] if suspect else []),
        ]
        answers = iter(self._replay(asked, {r.call for r in findings if r.kind != "backward"}))
        answered = [(same, next(answers)) for same in sightings.values()]
        found = [d for same, answer in answered for d in self._of_finding(same[0], answer)]
        found += [self._of_blame(blame, next(answers)) for blame in blames]
        found += self._of_hooks()
        found += self._of_backward([same for same, answer in answered if not answer.proofs], found)
        branch = self._branch(found)
        found += [branch] if branch and not branch.is_suspect else []
        found = self._with_own_error(found, suspect)
        if found and self.ends_differ and ENDING not in self.lockstep.followed.symptoms:
            # With the values taken over it ends as on the older build, so they made it fail.
            found[-1].is_fatal |= not any(divergence.is_fatal for divergence in found)
        is_whole = self._is_explained(found) and (bool(found) or self._is_drift_shown())
        is_open = not found and bool(self.lockstep.taken or not self.lockstep.uncompared)
        if branch and (not branch.is_suspect or (is_open and not suspect)):
            is_whole = False  # the other path was never taken to see
            found += [branch] if branch.is_suspect else []
        elif not is_whole and (is_open or (suspect and suspect.aspect == "error")):
            answer = next(answers, Replayed())
            found += filter(None, [nearest(self.lockstep, suspect, answer, self.unconfirmed)])
        elif stray := self._stray_input(found):
            is_whole = False
            found.append(wording.of_other_input(stray))
        self._add_holes(has_cause=bool(found))
        return Explanation(
            _once_each(found), is_whole and not self.lockstep.unsettled, self.holes, self._extent()
        )

    def _branch(self, found: list[Divergence]) -> Divergence | None:
        lockstep = self.lockstep
        if not (self.visibly_differ and (sign := first_sign(lockstep))):
            return None
        lasting = [one.site for one in found if one.aspect not in _TAKEN_OVER or one.is_fatal]
        if any((site.step, site.moment) <= (sign.step, sign.moment) for site in lasting):
            return None
        branch = branch_behind(sign, lockstep.record, lockstep.followed.events, self.versions)
        if branch:
            is_last = not any(one.is_fatal for one in found)
            branch.is_fatal = is_last and ENDING in lockstep.followed.symptoms
        return branch

    def _with_own_error(
        self, found: list[Divergence], suspect: CallReport | None
    ) -> list[Divergence]:
        """An error that the user's own line raises only passes through the modules around it."""
        lockstep = self.lockstep
        failing = [run for run in (lockstep.leader, lockstep.followed.run) if run.exit_code]
        if ENDING not in lockstep.followed.symptoms or len(failing) != 1:
            return found
        if not (error := error_in(failing[0])) or (suspect and is_behind_error(suspect, lockstep)):
            return found
        kept = [
            one
            for one in found
            if (one.aspect, one.site.kind) != ("error", "forward") or one.site.at == error.site.at
        ]
        return found if any(one.is_fatal for one in kept) else [*kept, error]

    def _matters(self, blame: Blame, has_findings: bool) -> bool:
        """A plain function may be given other inputs to no effect, as when it skips a None."""
        return any(
            report is None
            or report.verdict == "finding"
            or (
                self.visibly_differ
                and (not has_findings or not report.call.startswith("torch.Tensor."))
            )
            for report in blame.symptoms.values()
        )

    def _replay(self, asked: list[list[CallReport]], known: set[str]) -> list[Replayed]:
        lockstep = self.lockstep
        try:
            return replay(
                lockstep.lab,
                (lockstep.old.build, lockstep.new.build),
                lockstep.folder,
                asked,
                known,
            )
        except CannotMeasure as error:
            self.holes.append(Omission("the calls on their own", str(error)))
            return [Replayed() for _ in asked]

    def _of_finding(self, report: CallReport, answer: Replayed) -> Iterator[Divergence]:
        if report.kind == "backward":
            found = [proven(wording.of_gradient(p, self.versions), p) for p in answer.proofs]
        elif not answer.proofs and (report.has_other_input or _may_be_fused(report)):
            found = []
            self.unconfirmed.append(report)
        elif (
            answer.agrees
            and not answer.proofs
            and report.aspect == "value"
            and not _has_a_past(report)
        ):
            found = []  # alone it differs as well, and no more than rounding can make it
        else:
            found = [proven(wording.of_report(report, self.versions), *answer.proofs[:1])]
        for divergence in found:
            divergence.is_fatal = report.aspect == "error"
            yield divergence

    def _of_blame(self, blame: Blame, answer: Replayed) -> Divergence:
        effects = list(filter(None, blame.symptoms.values()))
        step = next(
            (r for r in effects if r.verdict == "finding" and r.call.endswith(".step")), None
        )
        is_fatal = ENDING in blame.symptoms or any(r.aspect == "error" for r in effects)
        if step and blame.origin.aspect == "none" and not is_fatal:
            divergence = wording.of_skipped_update(step, blame.origin, self.versions)
        else:
            divergence = wording.of_report(blame.origin, self.versions)
            if effects and not is_fatal:
                first = effects[0]
                divergence.details.append(
                    f"It first shows in {show_call(first.call)}, at {show_place(first)}."
                )
        divergence.is_fatal = is_fatal and self.ends_differ
        return proven(divergence, *answer.proofs[:1])

    def _of_hooks(self) -> Iterator[Divergence]:
        lockstep, steps = (
            self.lockstep,
            defaultdict[tuple[str, int], tuple[list[HookCall], list[HookCall]]](lambda: ([], [])),
        )
        for side, events in enumerate([lockstep.record, lockstep.followed.events]):
            for call in events.hooks:
                steps[call.process, call.step][side].append(call)
        runs = lockstep.leader, lockstep.followed.run
        for (process, step), (old, new) in sorted(steps.items(), key=lambda pair: pair[0]):
            # Of a step that an error cut short, the later hooks are missing for that reason.
            last = min(
                (run.steps[process][-1].step if run.steps.get(process) else 1) for run in runs
            )
            is_cut = ENDING in lockstep.followed.symptoms and step >= last
            if lockstep.record.covers(process, step) and not is_cut:
                yield from wording.of_hooks(old, new, self.versions)

    def _of_backward(
        self, unproven: list[list[CallReport]], found: list[Divergence]
    ) -> Iterator[Divergence]:
        """A backward pass that differs though no single call was shown to."""
        is_upstream = any(
            d.site.kind != "constructor"
            and d.aspect != "none"
            and not d.site.call.startswith("torch.nn.init")
            for d in found
        )
        for report in (same[0] for same in unproven if same[0].kind == "backward"):
            is_clear = report.aspect != "value" or (
                report.size > BEYOND_A_BACKWARDS_ROUNDING and not is_upstream
            )
            if is_clear and not report.has_other_input:
                is_upstream = True
                divergence = wording.of_report(report, self.versions)
                divergence.is_fatal = report.aspect == "error"
                yield divergence
            else:
                self.unconfirmed.append(report)

    def _is_explained(self, found: list[Divergence]) -> bool:
        symptoms = self.lockstep.followed.symptoms
        if ENDING in symptoms:
            return any(divergence.is_fatal for divergence in found)
        if any(key[0] == "output" for key in symptoms):
            return False
        # Rounding cannot add up while values are taken over, so it alters no input.
        inputs_differ = any(r and r.verdict == "symptom" for r in symptoms.values())
        return bool(found) or not (inputs_differ and self.visibly_differ)

    def _is_drift_shown(self) -> bool:
        """Whether rounding alone was taken over, wherever the output differs."""
        lockstep = self.lockstep
        if self.looks_alike:
            return True
        if lockstep.rules.prints_otherwise(lockstep.old, lockstep.leader):
            reason = "with its calls recorded, the older build gives another output"
            self.holes.append(Omission("the cause of the difference", reason))
            return False
        is_unread = lockstep.record.unread or lockstep.followed.events.unread
        return not (lockstep.uncompared or lockstep.taken or self.unconfirmed or is_unread)

    def _stray_input(self, found: list[Divergence]) -> CallReport | None:
        """An input that still differs, though all that these causes alter was taken over."""
        if not self.visibly_differ or any(d.aspect not in _TAKEN_OVER or d.is_fatal for d in found):
            return None
        reports = filter(None, self.lockstep.followed.symptoms.values())
        return next((r for r in reports if r.verdict == "symptom" and not r.is_in_backward), None)

    def _add_holes(self, *, has_cause: bool) -> None:
        lockstep = self.lockstep
        for reason in [*lockstep.record.unread, *lockstep.followed.events.unread][:1]:
            self.holes.append(Omission("some calls", reason))
        for place in lockstep.record.compiles_at[:1]:
            self.holes.append(
                Omission("single functions and layers", f"`torch.compile`, at {place}")
            )
        if jump := lockstep.unsettled:
            reason = f"two runs still part there; --max-steps {jump.after} leaves them out"
            self.holes.append(Omission(f"the calls after step {jump.after}", reason))
        elif lockstep.uncompared and not has_cause:
            step = lockstep.uncompared
            reason = f"too many to show that it is rounding; --max-steps {step - 1} leaves them out"
            self.holes.append(Omission(f"the calls from step {step} on", reason))

    def _extent(self) -> str:
        record = self.lockstep.record
        windows = [] if record.is_whole else next(iter(record.windows.values()))
        ranges = [f"{a} to {'the end' if end == math.inf else end - 1}" for a, end in windows]
        return ", ".join(at_most(ranges, 5))


def _may_be_fused(report: CallReport) -> bool:
    """Compiled code adds up the rounding of many calls, and cannot be run alone."""
    is_compiled = report.kind == "compiled" or report.call == "torch.jit.ScriptModule"
    return is_compiled and report.size <= BEYOND_A_BACKWARDS_ROUNDING


def _has_a_past(report: CallReport) -> bool:
    """Whether it has state that a replay only approximates, so that agreeing proves nothing."""
    return report.is_random or ".lr_scheduler." in report.call or "DataLoader" in report.call


def _once_each(found: list[Divergence]) -> list[Divergence]:
    """One call that differs in one way is one cause, at however many lines it is made."""
    causes: dict[tuple[str, str], Divergence] = {}
    for divergence in sorted(found, key=lambda one: one.site.step):
        site = (
            divergence.origin
            if divergence.aspect == "none" and divergence.origin
            else divergence.site
        )
        first = causes.setdefault((site.call, divergence.aspect), divergence)
        first.is_fatal |= divergence.is_fatal
        if divergence.site.at and divergence.site.at not in (first.site.at, *first.also_at):
            first.also_at.append(divergence.site.at)
    return list(causes.values())
