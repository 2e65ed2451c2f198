import gc
import sys
import weakref

import torch
from torch import nn

from torchmatrix.probe.check.conditions import (
    edits_of,
    if_differentiated,
    if_edited_before_backward,
    name_later,
    op,
)
from torchmatrix.probe.check.functions import code_of
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import Spot, whole_of
from torchmatrix.probe.check.questions import any_of, of_argument, of_call, of_function, only_if

from ..retain_graph.trigger_helpers import EDITED
from .trigger_helpers import HOOKING, LOADING, LSTM, can_be_fused


@trigger(
    "l1-loss-saves-difference",
    calls="torch.nn.functional.l1_loss",
    after=True,
    cases=["edit-l1-target"],
)
def l1_operand_is_edited(call):
    """The input or the target of `l1_loss` is edited in place before backward."""
    for name in ("input", "target"):
        if_edited_before_backward(call, call.given.get(name), f"the {name} of `l1_loss` {EDITED}")


LINEAR = "torch.nn.functional.linear"
FROM_LINEAR = Memory()  # outputs that may be views of a flat product


@noting("linear-flattens-sequences", calls=LINEAR, after=True)
@noting("linear-flattens-any-rank", calls=LINEAR, after=True)
@noting("linear-output-is-not-a-view", calls=LINEAR, after=True)
def note_linear_output(call):
    output = call.result
    is_flattened = output is not None and output.requires_grad and output.dim() != 2
    if is_flattened and call.argument(2, "bias") is not None and call.input.is_contiguous():
        FROM_LINEAR[output] = True


def if_linear_output_is_edited(call):
    if call.owner in FROM_LINEAR:
        edits, words = edits_of(call.owner), "this output of `Linear` is then edited in place"
        call.on_backward(whole_of(call.owner), lambda _: edits() and words)


@trigger("linear-flattens-sequences", calls=HOOKING, cases=["hook-on-linear-output-of-sequences"])
@trigger("linear-output-is-not-a-view", calls=HOOKING, cases=["hook-on-linear-output-of-sequences"])
def hooked_sequences_are_edited(call):
    """A 3D output of a `Linear` with a bias gets a hook, and is then edited in place."""
    if call.owner.dim() == 3:
        if_linear_output_is_edited(call)


@trigger("linear-flattens-any-rank", calls=HOOKING, cases=["hook-on-linear-output-of-vector"])
@trigger("linear-output-is-not-a-view", calls=HOOKING, cases=["hook-on-linear-output-of-vector"])
def hooked_output_of_other_rank_is_edited(call):
    """An output of a `Linear` with a bias, neither 2D nor 3D, gets a hook and is then edited in
    place."""
    if call.owner.dim() != 3:
        if_linear_output_is_edited(call)


# torch calls this once it has put a module's legacy hooks on a node, and for no other module.
HOOKED = "torch.nn.Module._maybe_warn_non_full_backward_hook"
REGISTERING = "torch.nn.Module.register_backward_hook"
REGISTERED = Memory()  # for a module, the place of its last legacy hook
FROM_CONV1D = Memory()
SEARCHED = set()  # places whose module was looked for among all objects, which is slow


@noting("prelu-node-takes-reshaped-weight", calls=REGISTERING)
@noting("convolution-is-one-node", calls=REGISTERING)
@noting("linear-flattens-sequences", calls=REGISTERING)
@noting("linear-flattens-any-rank", calls=REGISTERING)
@noting("cpu-lstm-is-one-node", calls=REGISTERING)
@noting("l1-loss-saves-difference", calls=REGISTERING)
@noting("nodes-skip-unrequested-gradients", calls=REGISTERING)
@noting("hooks-wrapped-with-weak-module", calls=REGISTERING)
@noting("legacy-hook-future-warning", calls=REGISTERING)
def note_registered(call):
    REGISTERED[call.owner] = call.place


def place_of(call):
    return REGISTERED.get(call.owner, call.place)


def output_of(call):
    output = call.given["result"]
    return output[0] if isinstance(output, tuple) else output


def hooks_of(call):
    return call.owner._get_backward_hooks()[1]


def a_hook(hooks, question, *details):
    """A question about what they do with `grad_input`."""
    return any_of(of_argument(hook, 1, question, *details) for hook in hooks)


def last_layer(module):
    return last_layer(module[-1]) if isinstance(module, nn.Sequential) and len(module) else module


def if_hook_reads(call, kinds, what, question="reads"):
    if isinstance(last_layer(call.owner), kinds):
        name = name_later(call.owner)
        found = place_of(call).says(lambda: f"the hook reads `grad_input` of {name()}, {what}")
        asked = only_if(found, a_hook(hooks_of(call), question))
        call.on_backward(output_of(call), lambda _: asked)


@trigger("prelu-node-takes-reshaped-weight", calls=HOOKED)
def hook_on_prelu(call):
    """A legacy backward hook on `PReLU` reads the weight's gradient."""
    if_hook_reads(call, nn.PReLU, "a `PReLU`", "reads_past_first_item")


@trigger("convolution-is-one-node", calls=HOOKED, cases=["legacy-hook-on-conv1d"])
def hook_on_conv1d(call):
    """A legacy backward hook on a 1D convolution reads `grad_input`."""
    if_hook_reads(call, (nn.Conv1d, nn.ConvTranspose1d), "a 1D convolution")


def rank_of_linear(call):
    """The dimensions of the output of a `Linear` that has a bias."""
    layer = last_layer(call.owner)
    return (
        output_of(call).dim() if isinstance(layer, nn.Linear) and layer.bias is not None else None
    )


@trigger("linear-flattens-sequences", calls=HOOKED, cases=["legacy-hook-on-batched-linear"])
def hook_on_linear_of_sequences(call):
    """A legacy backward hook reads `grad_input` of a `Linear` with a bias and a 3D input."""
    if rank_of_linear(call) == 3:
        if_hook_reads(call, nn.Linear, "whose input has three dimensions")


@trigger("linear-flattens-any-rank", calls=HOOKED, cases=["legacy-hook-on-batched-linear"])
def hook_on_linear_of_other_rank(call):
    """A legacy backward hook reads `grad_input` of a `Linear` with a bias, whose input has neither
    two dimensions nor three."""
    if rank_of_linear(call) not in (None, 2, 3):
        if_hook_reads(call, nn.Linear, "whose input has neither two dimensions nor three")


@trigger("cpu-lstm-is-one-node", calls=HOOKED, cases=["legacy-hook-on-lstm"])
def hook_on_lstm(call):
    """A legacy backward hook reads `grad_input` of a float32 LSTM on the CPU."""
    output = output_of(call)
    is_fused = (
        torch.is_tensor(output) and output.dtype == torch.float32 and output.device.type == "cpu"
    )
    if is_fused and torch.backends.mkldnn.enabled:
        if_hook_reads(call, nn.LSTM, "an LSTM on the CPU")


@trigger("l1-loss-saves-difference", calls=HOOKED, cases=["legacy-hook-on-l1-loss"])
def hook_on_l1_loss(call):
    """A legacy backward hook on `L1Loss` reads `grad_input`."""
    if_hook_reads(call, nn.L1Loss, "an `L1Loss`")


def unrequested(node, backward):
    """The positions of the node's operands that need a gradient which this pass does not."""
    wanted = {*backward.nodes, *(tensor.grad_fn for tensor in backward.inputs), None}
    leaves = set(map(id, backward.inputs))
    return {
        position
        for position, (following, _) in enumerate(node.next_functions)
        if following not in wanted and id(getattr(following, "variable", None)) not in leaves
    }


def if_gradient_is_unrequested(call, output, place, reads):
    """`reads` gives the question whether the hook reads one of some positions."""
    spot = Spot(output)
    found = place.says("the hook reads a gradient that a backward for chosen inputs does not need")

    def check(backward):
        node = spot.node_in(backward) if backward.inputs else None
        skipped = () if node is None else sorted(unrequested(node, backward))
        return skipped and only_if(found, reads(skipped))

    call.on_backward(output, check)


@trigger(
    "nodes-skip-unrequested-gradients",
    calls=HOOKED,
    cases=["legacy-hook-under-autograd-grad", "legacy-hook-with-backward-inputs"],
)
def legacy_hook_reads_unrequested(call):
    """A legacy backward hook reads a gradient that `autograd.grad` or `inputs=` did not ask for."""
    output = output_of(call)
    if torch.is_tensor(output) and output.grad_fn is not None:
        reads = [of_argument(hook, 1, "reads_item") for hook in hooks_of(call) if code_of(hook)]
        if_gradient_is_unrequested(
            call, output, place_of(call), lambda at: any_of((*one, *at) for one in reads)
        )


def hooks_its_node(call):
    return of_call(call, "goes_to", "register_hook")


@trigger(
    "nodes-skip-unrequested-gradients",
    calls="torch.Tensor.grad_fn",
    after=True,
    cases=["node-hook-unrequested-gradient"],
)
def node_hook_gets_unrequested(call):
    """A hook on a `grad_fn` runs in a pass that asks for only some of that node's gradients."""
    if call.result is not None and not call.is_torchs:
        question = hooks_its_node(call)
        if_gradient_is_unrequested(call, call.owner, call.place, lambda _: question)


@noting("convolution-is-one-node", calls=op("conv1d", "conv_transpose1d"), after=True)
def note_conv1d(call):
    if call.result is not None and call.result.requires_grad:
        FROM_CONV1D[call.result] = True


@trigger(
    "convolution-is-one-node",
    calls="torch.Tensor.grad_fn",
    after=True,
    cases=["node-hook-on-conv1d"],
)
def node_hook_on_conv1d(call):
    """A hook is put on the `grad_fn` of a 1D convolution."""
    return call.owner in FROM_CONV1D and only_if(
        "it hooks a 1D convolution's node", hooks_its_node(call)
    )


def is_left_to_its_hook(reference, place):
    """Whether it is gone, or is held only among the arguments of its hook's wrapper."""
    if reference() is None:
        return True
    if sys.getrefcount(reference()) > 2 or place in SEARCHED:
        return False
    SEARCHED.add(place)
    return all(type(holder) is tuple for holder in gc.get_referrers(reference()))


@trigger("hooks-wrapped-with-weak-module", calls=HOOKED, cases=["legacy-hook-on-temporary-module"])
def hooked_module_is_gone(call):
    """The program lets go of a module with a legacy backward hook before backward."""
    reference, place = weakref.ref(call.owner), place_of(call)
    found = place.says("the program lets go of the hooked module before backward")
    call.on_backward(output_of(call), lambda _: is_left_to_its_hook(reference, place) and found)


@trigger("legacy-hook-future-warning", calls=HOOKED)
def legacy_hook_is_used(call):
    """A module with a legacy backward hook is called."""
    return place_of(call).says("a module with a legacy backward hook is called")


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["edit-lstm-output"])
def lstm_output_is_edited(call):
    """The output of a one-way float32 LSTM on the CPU is edited in place before backward."""
    if can_be_fused(call) and not call.owner.bidirectional and isinstance(call.result, tuple):
        output, words = call.result[0], "the output of this LSTM is edited in place before backward"
        edits = edits_of(output)
        call.on_backward(whole_of(output), lambda _: edits() and words)


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["lstm-parameter-hook-order"])
def order_of_hooks_is_recorded(call):
    """Several parameters of a float32 LSTM on the CPU have hooks, and one appends to a list."""
    hooks = [hook for p in call.owner.parameters() for hook in (p._backward_hooks or {}).values()]
    if len(hooks) > 1 and can_be_fused(call):
        appends = any_of(of_function(hook, "uses", "append") for hook in hooks)
        words = "hooks on this LSTM's parameters record the order of their calls"
        if_differentiated(call, only_if(words, appends))


UNNORMALISED = Memory()  # modules whose spectral norm was removed


@noting("hooks-wrapped-with-weak-module", calls="torch.nn.utils.remove_spectral_norm")
def note_removed(call):
    UNNORMALISED[call.argument(0, "module")] = True


@trigger("hooks-wrapped-with-weak-module", calls=LOADING, cases=["load-after-remove-spectral-norm"])
def loads_after_removal(call):
    """`load_state_dict` reaches a layer whose spectral norm was removed."""
    if UNNORMALISED and any(module in UNNORMALISED for module in call.owner.modules()):
        return "it loads into a layer whose spectral norm was removed"
    return None
