"""The nearest that the trace gets to a difference that no cause explains."""

import re
import sys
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

# A backward pass adds up the rounding of all its nodes. Unless one call is shown to differ on its
# own, only a gap above this share of the gradient counts.
BEYOND_A_BACKWARDS_ROUNDING = 0.05


def latent_suspect(lockstep: Lockstep) -> CallReport | None:
    """The last difference of structure, if the output still differs after all the rest."""
    if origin := _origin_of_other_graph(lockstep.followed.events.reports):
        return origin
    if hook := _hook_with_other_arguments(lockstep):
        return hook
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


def first_sign(lockstep: Lockstep) -> Site | None:
    """Where a difference first shows that is not that of a call with equal inputs."""
    followed, signs = lockstep.followed, list[Site]()
    for report in followed.events.reports:
        if report.verdict in ("symptom", "taken") or report.has_other_input:
            signs.append(report)
    stays = any(report is None for report in followed.symptoms.values())
    if stays and (printed := _first_other_print(lockstep)):
        step, moment, process = printed.step, printed.moment, printed.process
        signs.append(Site(call="", at=printed.at, step=step, moment=moment, process=process))
    elif stays and followed.events.paths:
        process, step = max(followed.events.paths, key=lambda key: key[1])
        place = followed.run.error_place
        signs.append(Site(call="", at=place, step=step, moment=sys.maxsize, process=process))
    return min(signs, key=lambda site: (site.step, site.moment), default=None)


def nearest(
    lockstep: Lockstep,
    suspect: CallReport | None,
    replayed: Replayed,
    unconfirmed: Sequence[CallReport],
) -> Divergence | None:
    """`replayed` is what came of replaying `suspect`. The `unconfirmed` may be causes."""
    printed, ends_differ = _first_other_print(lockstep), ENDING in lockstep.followed.symptoms
    reports = lockstep.followed.events.reports
    reports = [*unconfirmed, *sorted(reports, key=lambda report: report.verdict == "finding")]
    telling = (r for r in reports if r.aspect != "error" or r.has_other_input)
    symptom = next((r for r in telling if r.verdict != "latent"), None)
    is_shown = False
    if suspect and suspect is _hook_with_other_arguments(lockstep):
        guess = wording.of_report(suspect, lockstep.versions)
        is_shown = not (unconfirmed or suspect.has_other_input)
        for proof in replayed.proofs[:1]:  # the hook only sees what that call computed
            guess, is_shown = proven(wording.of_gradient(proof, lockstep.versions), proof), True
    elif printed and printed.during:
        site = msgspec.structs.replace(printed.during, step=printed.step, process=printed.process)
        what = f"during {show_call(site.call)}, {printed.at} prints something else"
        guess = Divergence(site, "callback", what)
    elif suspect:
        guess = proven(wording.of_report(suspect, lockstep.versions), *replayed.proofs[:1])
        is_graphs = suspect is _origin_of_other_graph(lockstep.followed.events.reports)
        is_shown = (is_graphs and guess.is_replayed) or is_behind_error(suspect, lockstep)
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
    guess.is_suspect, guess.is_fatal = not is_shown, ends_differ
    return guess


def _hook_with_other_arguments(lockstep: Lockstep) -> CallReport | None:
    """The first, unless it makes no difference, or something else differs before it."""
    hooks = (r for r in lockstep.followed.events.reports if r.kind == "hook")
    hook = next((r for r in hooks if r.size > BEYOND_A_BACKWARDS_ROUNDING), None)
    sign = hook and first_sign(lockstep)
    return hook if hook and sign and (hook.step, hook.moment) <= (sign.step, sign.moment) else None


def _origin_of_other_graph(reports: Sequence[CallReport]) -> CallReport | None:
    """The result that needs a gradient on one build alone, before a backward pass that differs."""
    origin = None
    for report in reports:
        if report.aspect == "requires_grad" and not report.can_take_over:
            origin = origin or report
        elif report.kind == "backward" and report.has_other_input:
            return origin
    return None


def is_behind_error(report: CallReport, lockstep: Lockstep) -> bool:
    """Whether a run ends for want of the key or the attribute that this call leaves out."""
    name = re.search(r"('[^']+')[])]$", report.path)
    errors = filter(None, (run.observation.get("error") for run in (lockstep.old, lockstep.new)))
    texts = [error["text"] for error in errors if error["type"] in ("KeyError", "AttributeError")]
    return bool(report.aspect == "presence" and name and any(name[1] in text for text in texts))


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
