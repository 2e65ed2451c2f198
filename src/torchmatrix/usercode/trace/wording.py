"""A call that differs, in words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from torchmatrix.changes.sequences import first_difference
from torchmatrix.probe.trace.moves import NODE_HOOK
from torchmatrix.source.callbacks import registration_of
from torchmatrix.usercode.trace.divergence import Divergence, Hooks, show_call, show_place
from torchmatrix.usercode.trace.events import CallReport, HookCall, Site
from torchmatrix.usercode.trace.proofs import Proof

_UNREPEATABLE = "That is harmless in distribution, but seeded results will not repeat."
_SAME = "for the same inputs"


def of_report(report: CallReport, versions: tuple[str, str]) -> Divergence:
    """A finding, or a latent difference that has been blamed for something."""
    if report.kind == "hook":
        return _of_arguments(report)
    if report.made_at:
        found = of_report(
            msgspec.structs.replace(report, at=report.made_at, made_at=None), versions
        )
        found.what = found.what.replace(show_call(report.call), "what is compiled here", 1)
        found.details += [f"It is called at {report.at}."] if report.at != report.made_at else []
        return found
    call, label = show_call(report.call), f"`{report.label}`"
    if report.aspect == "error":
        which, error = (versions[1], report.new) if report.new else (versions[0], report.old)
        return Divergence(report, "error", f"{call} raises {error} on {which} alone, {_SAME}")
    if report.aspect == "random":
        what = f"{call} leaves the generator in another state, so later random numbers differ"
        return Divergence(report, "random", what, details=[_UNREPEATABLE])
    if report.aspect == "sharing":
        which = versions[report.new == "True"]
        what = f"after {call}, {label} shares memory with the call's input on {which} alone"
        return Divergence(report, "sharing", what)
    values = report.old, report.new
    if report.is_random and report.aspect == "value":
        what = f"{call} draws other random numbers from the same seed"
        remark = _UNREPEATABLE if report.is_alike else "Their mean or their spread differs too."
        return Divergence(report, "random", what, values, report.label, [remark])
    if report.aspect == "none":
        what = f"{call} leaves {label} as {on_each(*values, versions)}"
        return Divergence(report, "none", what)
    if report.aspect == "requires_grad":
        which = versions[report.new == "True"]
        what = f"after {call}, {label} needs a gradient on {which} alone"
        return Divergence(report, "requires_grad", what)
    if report.aspect == "presence" and "absent" in values:
        state = "holds" if " " in report.path else "is there"
        what = f"after {call}, {label} {state} on {versions[report.old == 'absent']} alone"
        return Divergence(report, "presence", what)
    if report.aspect == "trainable":
        states = ("trainable" if value == "True" else "frozen" for value in values)
        what = f"{call} leaves {label} {on_each(next(states), next(states), versions)}"
        return Divergence(report, "requires_grad", what)
    found = Divergence(report, report.aspect, f"{call} {_effect(report)}", values, report.label)
    if origin := report.set_up_by:
        found.details.append(f"That is the tensor of {show_call(origin.call)}, at {origin.at}.")
        found.origin = origin
    return found


def of_other_input(symptom: CallReport) -> Divergence:
    what = f"{show_call(symptom.call)} gets another input, and no recorded call explains that"
    values = symptom.old, symptom.new
    return Divergence(symptom, "input", what, values, symptom.label, is_suspect=True)


def of_skipped_update(
    step: CallReport, origin: CallReport, versions: tuple[str, str]
) -> Divergence:
    """An optimiser that treats a gradient of None otherwise than one of zeros."""
    name, optimiser = step.label.partition("'")[0], step.call.split(".")[-2]
    effect = "stops updating it" if origin.new == "None" else "now updates it"
    what = f"`{name}.grad` is {on_each(origin.old, origin.new, versions)}, so {optimiser} {effect}"
    details = [f"{show_call(origin.call)} left it so, at {show_place(origin)}."]
    return Divergence(step, "none", what, (step.old, step.new), step.label, details, origin=origin)


def of_gradient(proof: Proof, versions: tuple[str, str]) -> Divergence:
    """The call that makes a backward pass differ."""
    call, (_, _, old, new) = show_call(proof.site.call), proof.shows
    if not proof.is_about_an_error:
        what = f"{call} gives another {proof.question} {_SAME}"
        return Divergence(proof.site, proof.question, what, (old, new))
    which = versions[1] if new else versions[0]
    if proof.overwriter:
        part = "output" if proof.path.startswith("result") else "input"
        what = f"{call} needs its {part} for backward on {which} alone, and that is overwritten"
        where = (
            f"{show_call(proof.overwriter.call)} overwrites it in place, at {proof.overwriter.at}."
        )
        return Divergence(proof.site, "overwrite", what, details=[where], origin=proof.overwriter)
    which_pass = "a backward" if proof.question == "gradient" else f"a {proof.question}"
    what = f"{which_pass} through {call} raises {new or old} on {which} alone"
    return Divergence(proof.site, f"{proof.question} error", what)


def of_hooks(
    old: Sequence[HookCall], new: Sequence[HookCall], versions: tuple[str, str]
) -> Iterator[Divergence]:
    """How the hooks of one step fire otherwise."""
    counts = [Counter(call.hook for call in calls) for calls in (old, new)]
    for hook, call in {call.hook: call for call in [*reversed(old), *reversed(new)]}.items():
        if counts[0][hook] != counts[1][hook]:
            before, now = (_fires(times[hook]) for times in counts)
            now = now.removeprefix("fires ") if counts[0][hook] else now
            what = f"the {hook} {on_each(before, now, versions)}"
            aspect = _aspect_of(call, counts[0][hook])
            yield Divergence(_site_of(call), aspect, what, hooks=Hooks([call.at]))
    index = first_difference([call.hook for call in old], [call.hook for call in new])
    if counts[0] == counts[1] and index < len(old):
        one, other = old[index], new[index]
        order = f"fires before the {other.hook} ({other.at}) on {versions[0]}"
        what = f"the {one.hook} {order}, and after it on {versions[1]}"
        yield Divergence(_site_of(one), "hook order", what, hooks=Hooks([one.at, other.at]))


def on_each(old: str, new: str, versions: tuple[str, str]) -> str:
    return f"{old} on {versions[0]} and {new} on {versions[1]}"


def _of_arguments(hook: CallReport) -> Divergence:
    kind = hook.call.partition(" `")[0]
    at = _registration(kind, hook.made_at or hook.at)
    site = Site(call=kind, at=at, step=hook.step, kind="hook", process=hook.process)
    subject = f"argument {ord(hook.path[0]) - ord('a') + 1}{hook.path[1:]}"
    values = hook.old, hook.new
    what = f"the {hook.call} is given other arguments"
    if not re.fullmatch(r"[a-h](\[.*)?", hook.path):
        return Divergence(site, "hook arguments", what, values, hook.path)
    asked = Hooks([hook.made_at], hook.path, hook.aspect, "absent" in values)
    return Divergence(site, "hook arguments", what, values, subject, hooks=asked)


def _effect(report: CallReport) -> str:
    if report.call.endswith("DataLoader.__next__"):
        return "gives another batch"
    if ".lr_scheduler." in report.call:
        return "sets another learning rate"
    if report.call.endswith(".step"):
        return f"updates `{report.label}` otherwise, from the same gradient and state"
    if report.kind == "constructor":
        return "starts with other values"
    if report.path.endswith(".grad"):
        return f"leaves another `{report.label}` {_SAME}"
    noun = "result" if report.aspect in ("value", "presence") else report.aspect
    return f"gives another {noun} {_SAME}"


def _site_of(call: HookCall) -> Site:
    at = _registration(call.kind, call.at)
    return Site(call=call.kind, at=at, step=call.step, kind="hook", process=call.process)


def _registration(kind: str, at: str | None) -> str | None:
    """Of a hook on a node, the run only knows where its function begins."""
    return registration_of(at) if at and kind == NODE_HOOK else at


def _aspect_of(call: HookCall, times_before: int) -> str:
    """A hook that starts to fire is told apart by what it fires for, which points to the cause."""
    if times_before:
        return "hook count"
    if call.gets_none:
        return "new hook on None"
    is_on_input = call.is_on_leaf and call.during == "torch.autograd.grad"
    return "new hook on an input of grad" if is_on_input else "hook count"


def _fires(times: int) -> str:
    return {0: "does not fire", 1: "fires once", 2: "fires twice"}.get(
        times, f"fires {times} times"
    )
