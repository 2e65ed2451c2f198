"""Causes in the user's own lines, where no call of torch's differs: a branch, or an error."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.source.branches import Fork, choices_behind, forks_between
from torchmatrix.source.conditions import Subject
from torchmatrix.text import at_most
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.trace.divergence import Divergence, show_call, show_place
from torchmatrix.usercode.trace.events import CallReport, Events, Site
from torchmatrix.usercode.trace.wording import on_each

_ABOUT_A_VALUE = (Subject.CLASS, Subject.ATTRIBUTE, None)
_ERRORS_OF_ABSENCE = ("AttributeError", "ImportError", "ModuleNotFoundError")
_LONGEST_CONDITION = 80


class _Parting(NamedTuple):
    """A fork, in one step."""

    step: int
    fork: Fork

    @property
    def subject(self) -> Subject | None:
        return reading.subject if (reading := self.fork.reading) else None

    @property
    def place(self) -> str:
        """Where what decides it was computed."""
        reading = self.fork.reading
        return self.fork.place_of(reading.node if reading else self.fork.node)


def branch_behind(
    sign: Site, record: Events, followed: Events, versions: tuple[str, str]
) -> Divergence | None:
    """The branch that leads to the first sign of a difference which no call explains.

    Many a program asks for torch's version to no effect. So a branch is the cause only if no other
    could be, and the sign follows it closely.
    """
    earlier = [r for r in followed.reports if r.process == sign.process and r is not sign]
    partings = [p for p in _partings(sign, record, followed) if not _is_an_echo(p, earlier)]
    asking = [parting for parting in partings if parting.subject]
    if not asking and sign.at:
        unseen = (_Parting(sign.step, fork) for fork in choices_behind(sign.at))
        asking = [p for p in unseen if p.subject not in (*_ABOUT_A_VALUE, Subject.CHANCE)]
    likeliest = [p for p in asking if p.fork.alters_calls] or asking or partings[:1]
    if not likeliest:
        return None
    nearest = likeliest[-1]
    first = next(parting for parting in likeliest if parting.fork.node is nearest.fork.node)
    found = _in_words(first, sign, versions)
    if rivals := sorted({parting.place for parting in likeliest} - {first.place}):
        found.details.append(f"The runs also part over {', '.join(at_most(rivals, 5))}.")
    is_seen = nearest.fork.ways or nearest.fork.alters_calls
    is_close = nearest.step >= sign.step - 1
    found.is_suspect = bool(rivals) or not (nearest.subject and is_seen and is_close)
    return found


def error_in(run: ScriptRun) -> Divergence | None:
    """A name that one build lacks or forbids is a cause. Any other error could have one."""
    error = run.observation.get("error")
    if not (error and run.error_place and error["type"] in _ERRORS_OF_ABSENCE):
        return None
    if "'NoneType'" in error["text"] or run.missing_module:
        return None
    step = max((blocks[-1].step for blocks in run.steps.values() if blocks), default=1)
    site = Site(call="", at=run.error_place, step=step)
    what = f"this line raises {error['type']} on {run.build.version} alone"
    return Divergence(site, "own error", what, is_fatal=True)


def _partings(sign: Site, record: Events, followed: Events) -> Iterator[_Parting]:
    for (process, step), moves in followed.paths.items():
        if process == sign.process and step <= sign.step:
            for fork in forks_between(record.paths.get((process, step), []), moves):
                if (step, fork.moment) <= (sign.step, sign.moment):
                    yield _Parting(step, fork)


def _is_an_echo(parting: _Parting, reports: Sequence[CallReport]) -> bool:
    """Whether it goes by the clock, or by a value that may have differed before."""
    if parting.subject not in _ABOUT_A_VALUE:
        return parting.subject is Subject.CHANCE
    before = [r for r in reports if (r.step, r.moment) <= (parting.step, parting.fork.moment)]
    if parting.subject is None:
        return bool(before)
    return any(
        report.aspect == "class" or report.path.startswith(("hasattr(", "type("))
        for report in before
    )


def _in_words(parting: _Parting, sign: Site, versions: tuple[str, str]) -> Divergence:
    fork, subject = parting.fork, parting.subject
    text = fork.text if len(fork.text) <= _LONGEST_CONDITION else "the condition"
    name = {"try": "the `try`", "the condition": text}.get(text, f"`{text}`")
    branch = fork.place_of(fork.node)
    name += "" if branch == parting.place else f", at {branch},"
    if fork.ways:
        what = f"the runs take different paths: {name} {on_each(*fork.ways, versions)}"
    elif fork.alters_calls:
        what = f"the runs take different paths: {name} chooses other calls"
    else:
        what = f"{name} may choose another value"
    what += f". It reads {subject.value}" if subject else ""
    call = "" if subject is Subject.PYTHON_VERSION else "branch"
    site = Site(call=call, at=parting.place, step=parting.step, kind="branch", process=sign.process)
    shown = f"It first shows in {show_call(sign.call)}, at {show_place(sign)}."
    return Divergence(site, "branch", what, details=[shown] if sign.call else [])
