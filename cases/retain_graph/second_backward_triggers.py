import torch

from torchmatrix.probe.check.conditions import (
    if_edited_before_backward,
    if_freed_by_earlier_backward,
    op,
)
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import EDITED

TWICE = "a second backward passes through it, and the first did not retain the graph"


def if_mean_needs_its_input(call):
    if_freed_by_earlier_backward(call, TWICE)
    if_edited_before_backward(call, call.input, f"the input of `mean` {EDITED}")


@trigger(
    "mean-saves-input",
    calls=op("mean"),
    after=True,
    cases=["mean-backward-twice", "step-between-backwards-of-mean"],
)
@trigger(
    "mean-stops-saving-input",
    calls=op("mean"),
    after=True,
    cases=["mean-backward-twice", "step-between-backwards-of-mean"],
)
def whole_mean_needs_its_input(call):
    """Backward passes through `mean()` after its input was edited in place, or after another
    backward that did not retain the graph."""
    if call.argument(1, "dim") is None:
        if_mean_needs_its_input(call)


@trigger("mean-saves-input", calls=op("mean"), after=True, cases=["mean-dim-shared-by-two-heads"])
@trigger(
    "mean-stops-saving-input", calls=op("mean"), after=True, cases=["mean-dim-shared-by-two-heads"]
)
def mean_over_dimension_needs_its_input(call):
    """Backward passes through `mean(dim)` after its input was edited in place, or after another
    backward that did not retain the graph."""
    if call.argument(1, "dim") is not None:
        if_mean_needs_its_input(call)


@trigger("stack-saves-nothing", calls="torch.stack")
def stack_twice(call):
    """Backward passes through `stack` a second time, and the first did not retain the graph."""
    if_freed_by_earlier_backward(call, TWICE)


@trigger("repeat-interleave-saves-nothing", calls=op("repeat_interleave"))
def repeat_interleave_twice(call):
    """Backward passes a second time through `repeat_interleave` with a plain number, and the first
    did not retain the graph."""
    if not torch.is_tensor(call.argument(1, "repeats")):
        if_freed_by_earlier_backward(call, TWICE)


@trigger("unfold-saves-input", calls="torch.nn.functional.unfold")
@trigger("unfold-stops-saving-input", calls="torch.nn.functional.unfold")
def unfold_twice(call):
    """Backward passes through `unfold` a second time, and the first did not retain the graph."""
    if_freed_by_earlier_backward(call, TWICE)
