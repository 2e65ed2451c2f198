from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.marks import trigger, undetectable

from .trigger_helpers import ENTERING, inputs_of


@trigger(
    "full-hook-searches-all-tensors", calls=ENTERING, cases=["full-hook-with-constant-first-input"]
)
def first_input_is_constant(call):
    """A module with a full backward hook has an input that needs a gradient, but not its first."""
    inputs = inputs_of(call)
    if needs_grad(call, inputs) and not inputs[0].requires_grad:
        return "the first input of a module with a full backward hook needs no gradient"
    return None


@trigger("full-hook-searches-all-tensors", calls=ENTERING, cases=["full-hook-under-no-grad"])
@trigger("full-hook-skipped-under-no-grad", calls=ENTERING)
def called_under_no_grad(call):
    """Under `no_grad`, a module with a full backward hook gets an input that needs a gradient."""
    if not call.grad_enabled and any(tensor.requires_grad for tensor in inputs_of(call)):
        return "under `no_grad`, a module with a full backward hook gets an input with a gradient"
    return None


undetectable(
    "full-hook-drops-grad-output",
    "It changes only when a tensor is freed, which is no call.",
    cases=["full-hook-keeps-grad-output"],
)
