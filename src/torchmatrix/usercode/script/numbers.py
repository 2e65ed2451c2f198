"""Whether the numbers of a training agree between two builds, whatever it prints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchmatrix.probe.equality import RELATIVE_TOLERANCE
from torchmatrix.text import count
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.steps import Block, first_jump, has_steps
from torchmatrix.usercode.script.history import ScriptHistory
from torchmatrix.usercode.trace.divergence import Explanation

_NUMBERS = ("loss", "gradients", "weights")


@dataclass(frozen=True)
class Numbers:
    """The verdict on two neighbouring builds."""

    before: str
    after: str
    verdict: str  # same, rounding, close, differ or unknown
    steps: int  # that both made
    differ_from: int | None
    sentence: str


def numbers_along(history: ScriptHistory) -> Iterator[Numbers]:
    for old, new in pairwise(history.series.measured):
        if has_steps(old.steps) and has_steps(new.steps):
            yield numbers_of(old, new, history.explanation(old, new))


def numbers_of(old: ScriptRun, new: ScriptRun, explanation: Explanation) -> Numbers:
    versions = old.build.version, new.build.version
    made = _steps_made(old), _steps_made(new)
    logs = [
        (old.steps.get(name, []), new.steps.get(name, []))
        for name in old.steps.keys() | new.steps.keys()
        if any(has_steps({name: run.steps.get(name, [])}) for run in (old, new))
    ]
    if made[0] != made[1] or old.exit_code != new.exit_code:  # the last block was cut short
        logs = [(one[:-1], other[:-1]) for one, other in logs]
    steps = min(made)
    extent = f"for {count(steps, 'step')}" if steps else "in each backward call"

    def found(verdict: str, words: str, step: int | None = None) -> Numbers:
        sentence = "Losses, gradients and weights {} ({} and {}).".format(words, *versions)
        return Numbers(*versions, verdict, steps, step, sentence)

    if doubt := _doubt(old, new, logs):
        return found("unknown", f"cannot be compared, as {doubt}")
    parting = min(filter(None, (_parting(*p, RELATIVE_TOLERANCE) for p in logs)), default=None)
    lost = [block.step for one, _ in logs for block in one if None in block.values.values()]
    if parting is None and lost:
        return found(
            "unknown", f"agree where they are finite, which they are not in step {min(lost)}"
        )
    if not any(_parting(*pair, 0) for pair in logs):
        return found("same", f"agree {extent}")
    if parting is None:
        if explanation.is_drift and not explanation.holes:
            return found("rounding", f"agree {extent}, apart from rounding")
        return found("close", f"agree {extent}, to five digits")
    if explanation.is_drift and not explanation.holes:
        words = f"agree {extent}, apart from rounding that adds up from step {parting}"
        return found("rounding", words, parting)
    return found("differ", f"differ from step {parting}", parting)


def _steps_made(run: ScriptRun) -> int:
    return max(blocks[-1].totals.get("step", 0) for blocks in run.steps.values() if blocks)


def _doubt(old: ScriptRun, new: ScriptRun, logs: list[tuple[list[Block], list[Block]]]) -> str:
    if not all(one and other for one, other in logs):
        return "a process makes no step on one of the builds"
    if any(blocks[-1].totals.get("unread") for pair in logs for blocks in pair):
        return "some tensors cannot be read"
    for run in (old, new):
        again = run.repeat.steps if run.repeat else {}
        if any(first_jump(blocks, again.get(name, [])) for name, blocks in run.steps.items()):
            return f"two runs on {run.build.version} differ"
    return ""


def _parting(old: Sequence[Block], new: Sequence[Block], tolerance: float) -> int | None:
    """The first step of the first block that differs. A block has a norm and a projection."""
    step = 1
    for one, other in zip(old, new, strict=False):
        for a, b in ((one.values[name], other.values[name]) for name in _NUMBERS):
            if a != b and (not a or not b or math.dist(a, b) > tolerance * max(a[0], b[0])):
                return step
        step = one.step + 1
    return None
