"""What a trace covered."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.changes.kinds import Kind
from torchmatrix.text import count
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.script_runner import Script
from torchmatrix.usercode.runs.steps import Block, first_jump
from torchmatrix.usercode.script.history import ScriptHistory
from torchmatrix.usercode.trace.text import summary_of
from torchmatrix.usercode.trace.wording import on_each

_COUNTED = {
    "backward": "backward call",
    "grad": "`autograd.grad` call",
    "hook": "hook call",
    "step": "optimiser step",
}


def add_trace(coverage: Coverage, histories: Sequence[ScriptHistory]) -> None:
    for history in histories:
        for old, new in pairwise(history.series.measured):
            explanation = history.explanation(old, new)
            coverage.holes += explanation.holes
            if _drifts(history, old, new):
                reason = "they vanish when rounding is kept from adding up"
                coverage.left_out.append(Omission("differences in printed numbers", reason))
    runs = [run for history in histories for run in history.series.measured]
    for run in runs:
        for process, blocks in run.steps.items():
            if run.repeat and (jump := first_jump(blocks, run.repeat.steps.get(process, []))):
                where = f"part in {jump.what} by step {jump.step}"
                reason = f"non-deterministic: two runs on {run.build.version} {where}"
                coverage.holes.append(Omission("the trace", reason, True))
                break
    if any(block.totals.get("unread") for block in _last_blocks(runs)):
        coverage.holes.append(Omission("part of the trace", "some tensors cannot be read"))
    if any(block.is_stopped for block in _last_blocks(runs)):
        coverage.left_out.append(Omission("later steps", "--max-steps"))


def trace_notes(script: Script, histories: Sequence[ScriptHistory]) -> list[str]:
    """How much was traced, and whether the causes explain each difference."""
    runs = [run for history in histories for run in history.series.measured]
    if not runs:
        return []
    totals = max(
        (sum((Counter(b.totals) for b in _last_blocks([run])), Counter[str]()) for run in runs),
        key=Counter.total,
    )
    counts = [count(totals[kind], noun) for kind, noun in _COUNTED.items() if totals[kind]]
    is_stopped = any(block.is_stopped for block in _last_blocks(runs))
    ending = ", then stopped by --max-steps." if is_stopped else "."
    notes = [f"Traced {', '.join(counts) or 'no backward, hook or optimiser step'}{ending}"]
    if script.max_steps and not is_stopped:
        notes.insert(0, "--max-steps has no effect: the script ends before that step.")
    for history in histories:
        for old, new in pairwise(history.series.measured):
            explanation = history.explanation(old, new)
            is_traced = (old.build, new.build) in (history.explanations or {})
            if is_traced and (
                explanation.is_whole
                or explanation.divergences
                or history.classify(old, new) is Kind.SILENT
            ):
                notes.append(summary_of(explanation, (old.build.version, new.build.version)))
            notes += drift_note(history, old, new)
    return notes


def drift_note(history: ScriptHistory, old: ScriptRun, new: ScriptRun) -> list[str]:
    if not _drifts(history, old, new):
        return []
    last = {line[0]: line[1:] for line in history.rules.diff(old, new)}
    ends = (f"`{last.get(sign, '')}`" for sign in "-+")
    drift = on_each(next(ends), next(ends), (old.build.version, new.build.version))
    return [f"The output drifts apart, as far as {drift}."]


def _drifts(history: ScriptHistory, old: ScriptRun, new: ScriptRun) -> bool:
    return history.explanation(old, new).is_drift and history.rules.prints_otherwise(old, new)


def _last_blocks(runs: Sequence[ScriptRun]) -> list[Block]:
    return [blocks[-1] for run in runs for blocks in run.steps.values() if blocks]
