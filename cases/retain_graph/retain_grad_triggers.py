from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.nodes import Spot

from ..hooks.trigger_helpers import RETAINING, if_retained_tensor_is_edited
from .trigger_helpers import INTO_GRAD


@trigger("backward-inputs-accepts-non-leaves", calls=INTO_GRAD)
def input_is_no_leaf(call):
    """`inputs` holds a tensor that is no leaf."""
    return not all(t.is_leaf for t in call.backward.inputs) and "one of its `inputs` is no leaf"


@trigger("retain-grad-follows-inplace", calls=RETAINING)
def retained_tensor_is_edited(call):
    """A tensor is edited in place between `retain_grad()` and backward."""
    if_retained_tensor_is_edited(call, False, "this tensor is edited in place before backward")


@trigger("retain-grad-skips-missing-gradient", calls=RETAINING, after=True)
def retained_output_is_unused(call):
    """Backward passes through an op, but not through the output of it that retains its gradient."""
    if not call.owner.is_leaf:
        spot, words = Spot(call.owner), "backward uses only other outputs of this tensor's op"
        call.on_backward(call.owner, lambda backward: not spot.is_reached(backward) and words)
