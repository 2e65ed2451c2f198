"""The nearest that the trace gets to a difference that no cause explains."""

from collections.abc import Sequence

import msgspec

from torchmatrix.changes.sequences import first_difference
from torchmatrix.usercode.runs.noise import without_noise
from torchmatrix.usercode.runs.output import same_line
from torchmatrix.usercode.runs.wording import without_version
from torchmatrix.usercode.trace import wording
from torchmatrix.usercode.trace.divergence import Divergence, show_call
from torchmatrix.usercode.trace.events import CallReport, Print, Site
from torchmatrix.usercode.trace.lockstep import ENDING, Lockstep
from torchmatrix.usercode.trace.proofs import Replayed, proven


def latent_suspect(lockstep: Lockstep) -> CallReport | None:
    """The last difference of structure, if the output still differs after all the rest."""
    if not any(report is None for report in lockstep.followed.symptoms.values()):
        return None
    printed = _first_other_print(lockstep)
    suspects = [
        report
        for report in lockstep.followed.events.reports
        if (report.verdict == "latent" and not report.can_take_over)
        or not (lockstep.counts(report) or _is_torchs_own_signal(report))
    ]
    return next((r for r in reversed(suspects) if not printed or r.step <= printed.step), None)


def nearest(
    lockstep: Lockstep,
    suspect: CallReport | None,
    replayed: Replayed,
    unconfirmed: Sequence[CallReport],
) -> Divergence | None:
    """`replayed` is what came of replaying `suspect`. The `unconfirmed` agreed on their own."""
    printed, ends_differ = _first_other_print(lockstep), ENDING in lockstep.followed.symptoms
    reports = [*unconfirmed, *lockstep.followed.events.reports]
    symptom = next((r for r in reports if r.verdict != "latent" and r.aspect != "error"), None)
    if printed and printed.during:
        site = msgspec.structs.replace(printed.during, step=printed.step, process=printed.process)
        what = f"during {show_call(site.call)}, {printed.at} prints something else"
        guess = Divergence(site, "callback", what)
    elif suspect:
        guess = proven(wording.of_report(suspect, lockstep.versions), *replayed.proofs[:1])
    elif symptom and symptom.verdict == "finding":
        guess = wording.of_report(symptom, lockstep.versions)
    elif symptom:
        guess = wording.of_other_input(symptom)
    elif printed and not ends_differ:
        site = Site(call="", at=printed.at, step=printed.step, process=printed.process)
        what = "it prints something else, though no call of torch's before that differs"
        guess = Divergence(site, "output", what)
    else:
        return None
    guess.is_suspect, guess.is_fatal = True, ends_differ
    return guess


def _is_torchs_own_signal(error: CallReport) -> bool:
    """Such as the `_StopRecomputationError` with which a checkpoint ends early."""
    return (error.old or error.new).startswith("_")


def _first_other_print(lockstep: Lockstep) -> Print | None:
    old, new = lockstep.record.prints, lockstep.followed.events.prints
    theirs, ours = (
        without_version([" ".join(without_noise([one.printed], set())) for one in side], run)
        for side, run in [(old, lockstep.old), (new, lockstep.new)]
    )
    index = first_difference(theirs, ours, same_line)
    candidates = [side[index] for side in (new, old) if index < len(side)]
    return max(candidates, key=lambda one: bool(one.during), default=None)
