import torch

from torchmatrix.probe.check.blocked_gradients import unless_blocked
from torchmatrix.probe.check.conditions import (
    elements_of,
    if_differentiated,
    if_gradient_reaches,
    needs_grad,
    op,
    paired_elements_of,
    when,
)
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import op_of

CLAMP = op("clamp", "clip", "clamp_min", "clamp_max")
PACKING = "torch.autograd.graph.saved_tensors_hooks.__enter__"  # a checkpoint does so too
# Where these ops give such a result, they pass no gradient back, whatever arrives.
FLAT_AT = {"Relu": [0], "Abs": [0], "Sigmoid": [0, 1], "Tanh": [-1, 1], "Softmax": [0, 1]}
FLAT_AT.update(dict.fromkeys(["Cdist", "Norm", "LinalgVectorNorm"], (0,)))
LONGEST_VECTOR = 32  # the floats that one turn of a CPU kernel's loop takes, at most
UNPACKING = Memory()  # the unpack hooks that a graph may still hold


@noting("clamp-bound-has-no-gradient", calls=PACKING)
@noting("maximum-splits-ties", calls=PACKING)
def note_packing(call):
    try:
        UNPACKING[call.owner.unpack_hook] = True
    except TypeError:  # it takes no weak reference, so its end cannot be seen
        UNPACKING[type(call.owner)] = True


def is_flat_at(tensor, value):
    return not torch.is_tensor(value) and value in FLAT_AT.get(op_of(tensor.grad_fn), ())


def if_tie_matters(call, first, second, words):
    """The releases differ in how much of a tie's gradient goes to each of the two sides."""
    ties = torch.eq(*paired_elements_of(first, second))
    if_gradient_reaches(call, ties if UNPACKING else unless_blocked(ties, first, second), words)


@trigger("clamp-bound-has-no-gradient", calls=CLAMP)
def input_on_a_bound(call):
    """An element lies exactly on a bound, and its gradient is stopped neither before the `clamp`
    nor after it."""
    bounds = call.argument(1, "min"), call.argument(2, "max")
    if all(isinstance(bound, (int, float)) for bound in bounds) and bounds[0] > bounds[1]:
        return
    for bound in bounds:
        is_bound = bound is not None and needs_grad(call, call.input, bound)
        if is_bound and not is_flat_at(call.input, bound):
            if_tie_matters(call, call.input, bound, "an input of `clamp` lies exactly on a bound")


@trigger("clamp-takes-tensor-bounds", calls=CLAMP)
def bound_has_dimensions(call):
    """A bound of `clamp` is a tensor with one dimension or more."""
    bounds = (call.argument(1, "min"), call.argument(2, "max"))
    if any(torch.is_tensor(bound) and bound.dim() for bound in bounds):
        return "a bound of `clamp` is a tensor"
    return None


@trigger("maximum-splits-ties", calls=op("maximum", "minimum", "max", "min"))
def equal_inputs(call):
    """Two tensors are equal in some element, and it matters which of them gets its gradient."""
    other = call.argument(1, "other")
    if torch.is_tensor(other) and other is not call.input and needs_grad(call):
        if_tie_matters(call, call.input, other, "its two inputs are equal in some element")


def if_zero_is_differentiated(call, tensor, words):
    """Zeros that `masked_fill` has put there are cut out of the graph."""
    if needs_grad(call, tensor) and op_of(tensor.grad_fn) != "MaskedFill":
        if_differentiated(call, when(elements_of(tensor).eq(0), words))


@trigger("hardswish-corners-take-outer-slope", calls="torch.nn.functional.hardswish")
def input_on_a_corner(call):
    """An input of `hardswish` is exactly -3 or 3, and backward brings a gradient to it."""
    if needs_grad(call):
        words = "an input of `hardswish` is exactly -3 or 3"
        if_gradient_reaches(call, elements_of(call.input).abs().eq(3), words)


@trigger("atan2-origin-has-zero-gradient", calls=op("atan2", "arctan2"))
def both_inputs_are_zero(call):
    """Both inputs of `atan2` are zero in some element, and backward passes through it."""
    if needs_grad(call):
        first, second = paired_elements_of(call.input, call.argument(1, "other"))
        words = "both inputs of `atan2` are zero in some element"
        if_differentiated(call, when(first.eq(0) & second.eq(0), words))


@trigger("sinc-zero-has-zero-gradient", calls=op("sinc"))
def sinc_of_zero(call):
    """An input of `sinc` is zero, and backward passes through it."""
    if_zero_is_differentiated(call, call.input, "an input of `sinc` is zero")


@trigger("kl-div-zero-target-is-nan", calls="torch.nn.functional.kl_div")
def zero_in_trained_target(call):
    """A target of `kl_div` that needs a gradient holds a zero."""
    if not call.given.get("log_target"):
        words = "the target of `kl_div` needs a gradient, and holds a zero"
        if_zero_is_differentiated(call, call.given["target"], words)


@trigger("cumsum-gradient-keeps-infinity-local", calls=op("cumsum"), after=True)
def infinite_gradient(call):
    """The gradient that arrives at `cumsum` is infinite in some element."""
    words = "an infinite gradient arrives at `cumsum`"
    call.on_gradient(call.result, lambda gradient: when(elements_of(gradient).isinf(), words))


@trigger(
    "relu6-nan-has-zero-gradient",
    calls=["torch.nn.functional.relu6", "torch.nn.functional.hardtanh"],
)
def nan_near_the_end(call):
    """On the CPU, one of the last few inputs is NaN, and backward passes through it."""
    is_masked = op_of(call.input.grad_fn) in ("Where", "SWhere")  # the NaNs may be cut off
    if needs_grad(call) and call.input.device.type == "cpu" and not is_masked:
        inputs = elements_of(call.input)
        if tail := inputs.numel() % LONGEST_VECTOR:
            is_nan = inputs.reshape(-1)[-tail:].isnan()
            if_differentiated(call, when(is_nan, "one of its inputs is NaN"))
