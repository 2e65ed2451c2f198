from types import SimpleNamespace

import torch

from torchmatrix.probe.check.conditions import (
    BACKWARD,
    elements_of,
    if_differentiated,
    if_edited_before_backward,
    name_of,
    needs_grad,
    op,
    parameters_of,
)
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import Spot, op_of, users_of
from torchmatrix.probe.check.questions import of_function, only_if

from .trigger_helpers import APPLYING, inputs_of


@trigger("graph-keeps-original-tensor", calls=APPLYING, cases=["saved-parameter-attributes"])
def backward_reads_attribute(call):
    """A custom Function's backward names an attribute that the program set on a saved input."""
    for name in (name for tensor in inputs_of(call) for name in vars(tensor)):
        reads = [of_function(call.owner.backward, "uses", one) for one in ("saved_tensors", name)]
        if_differentiated(call, only_if(f"its backward reads `{name}` of a saved tensor", *reads))


@trigger("embedding-saves-weight", calls="torch.nn.functional.embedding", after=True)
@trigger("embedding-stops-saving-weight", calls="torch.nn.functional.embedding", after=True)
def embedding_weight_is_edited(call):
    """An embedding's weight changes between a look-up and its backward."""
    words = "the weight changes between this look-up and its backward"
    if_edited_before_backward(call, call.argument(1, "weight"), words)


# Each saves one operand for the gradient of the other.
PRODUCTS = ["torch.Tensor.__mul__", "torch.Tensor.__matmul__", "torch.mul", "torch.Tensor.mul"]
PRODUCTS += op("mm", "matmul", "conv1d", "conv2d", "conv3d")
LINEAR = "torch.nn.functional.linear"  # it saves a view of its weight, which ignores `.data`
FOREACH = [f"torch._foreach_{name}_" for name in ("add", "sub", "mul", "div", "addcmul", "addcdiv")]
SAVING_NODES = {"Mul", "Div", "Pow", "Mm", "Bmm", "Addmm", "Convolution", "MkldnnConvolution"}
SAVING_NODES |= {"CudnnConvolution", "ThnnConv2D", "Sin", "Cos", "Log", "Abs", "MseLoss"}
NOW = SimpleNamespace(round=0)  # a round ends with a backward that frees its graph
SAVED = Memory()  # for a leaf, the round in which an op last saved it, and whether as a view
REPLACED, UPDATED, STEPPED = Memory(), Memory(), Memory()  # for a saved leaf, where that happened


def is_plain_leaf(value):
    """Asking a view whether it is a leaf raises if its base was edited in a forbidden way."""
    return isinstance(value, torch.Tensor) and not value._is_view() and value.is_leaf


@noting("graph-keeps-original-tensor", calls=PRODUCTS)
@noting("foreach-edits-are-detected", calls=[*PRODUCTS, LINEAR])
@noting("fused-step-on-cpu-goes-unnoticed", calls=[*PRODUCTS, LINEAR])
def note_saved(call):
    operands = call.arguments[:2]
    if call.grad_enabled and all(getattr(side, "requires_grad", False) for side in operands):
        for leaf in filter(is_plain_leaf, operands):
            SAVED[leaf] = NOW.round, call.name == LINEAR and leaf is operands[-1]
            for changes in (REPLACED, UPDATED, STEPPED):
                changes.forget(leaf)


@noting("graph-keeps-original-tensor", calls=BACKWARD, after=True)
@noting("foreach-edits-are-detected", calls=BACKWARD, after=True)
@noting("fused-step-on-cpu-goes-unnoticed", calls=BACKWARD, after=True)
def note_freed(call):
    if not call.backward.retains_graph:
        NOW.round += 1


def is_saved(leaf):
    return SAVED.get(leaf, (None,))[0] == NOW.round


def changed_leaf(call, changes, what):
    leaves = call.backward.leaves if changes else ()
    leaf = next((leaf for leaf in leaves if leaf in changes and is_saved(leaf)), None)
    return leaf is not None and changes.get(leaf).says(
        lambda: f"it {what} {name_of(leaf)}, and a later backward needs the old values"
    )


@noting("graph-keeps-original-tensor", calls="torch.Tensor.data=")
def note_replaced(call):
    leaf, values = call.arguments
    is_held = is_saved(leaf) and not SAVED.get(leaf)[1]
    if is_held and elements_of(values).data_ptr() != elements_of(leaf).data_ptr():
        if leaf in REPLACED:  # most likely it is being put back
            REPLACED.forget(leaf)
        else:
            REPLACED[leaf] = call.place


@trigger("graph-keeps-original-tensor", calls=BACKWARD, cases=["data-assigned-before-backward"])
def data_was_replaced(call):
    """A weight's `.data` is assigned between a product or convolution and its backward."""
    return changed_leaf(call, REPLACED, "replaces the `.data` of")


@noting("foreach-edits-are-detected", calls=FOREACH)
def note_updated(call):
    for leaf in call.argument(0, "self", ()):
        if is_saved(leaf) and leaf.device.type == "cpu":
            UPDATED[leaf] = call.place


@trigger("foreach-edits-are-detected", calls=BACKWARD)
def foreach_came_first(call):
    """On the CPU, a `_foreach` op changes a weight between its use and its backward."""
    return changed_leaf(call, UPDATED, "updates")


@noting("fused-step-on-cpu-goes-unnoticed", calls="torch.optim.Optimizer.step", after=True)
def note_stepped(call):
    if any(group.get("fused") for group in call.owner.param_groups):
        for leaf in parameters_of(call.owner):
            if is_saved(leaf) and leaf.device.type == "cpu" and leaf.grad is not None:
                STEPPED[leaf] = call.place


@trigger("fused-step-on-cpu-goes-unnoticed", calls=[*BACKWARD, "torch.optim.Adam"])
def fused_step_came_first(call):
    """On the CPU, a fused step changes a weight between its use and a backward, or is refused."""
    if call.name in BACKWARD:
        return changed_leaf(call, STEPPED, "steps")
    if call.keywords.get("fused"):
        words = "this torch refuses `fused` here"
        call.on_return(lambda: "fused" in str(call.error).lower() and words)
    return None


@trigger("graph-keeps-original-tensor", calls=BACKWARD, cases=["frozen-while-taking-gradient"])
def frozen_in_pass_that_creates_graph(call):
    """A weight is frozen between its use and a backward with `create_graph=True`."""
    backward = call.backward
    for node in backward.graph if backward.creates_graph else ():
        leaf = getattr(node, "variable", None)
        is_frozen = op_of(node) == "AccumulateGrad" and not leaf.requires_grad
        if is_frozen and any(op_of(user) in SAVING_NODES for user in users_of(node, backward)):
            return f"{name_of(leaf)} was frozen after the forward pass"
    return None


@trigger(
    "graph-keeps-original-tensor", calls=op("detach_"), cases=["detach-in-place-before-backward"]
)
def saved_tensor_is_detached(call):
    """`detach_()` is called on a tensor that an op has saved, before that op's backward."""
    if needs_grad(call) and not call.input._is_view() and not call.input.is_leaf:
        spot, words = Spot(call.input), "it detaches a tensor that a later backward needs"
        call.on_backward(
            call.input,
            lambda backward: (
                any(op_of(n) in SAVING_NODES for n in spot.users_in(backward)) and words
            ),
        )


undetectable(
    "graph-keeps-original-tensor",
    "Any op may be given a view from `no_grad`, and following a weak reference is no call.",
    cases=["loss-uses-view-from-no-grad", "weak-reference-to-activation"],
)
