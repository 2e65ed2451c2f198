"""What the triggers of several files share."""

import weakref

import torch

from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.functions import with_closure
from torchmatrix.probe.check.nodes import Spot, op_of
from torchmatrix.probe.check.questions import any_of, of_function

ENTERING = "torch.utils.hooks.BackwardHook.setup_input_hook"
LEAVING = "torch.utils.hooks.BackwardHook.setup_output_hook"


def inputs_of(call):
    return [argument for argument in call.arguments[1] if isinstance(argument, torch.Tensor)]


HOOKING = "torch.Tensor.register_hook"
RETAINING = "torch.Tensor.retain_grad"


def is_activation(tensor):
    """Asking a view would bring its `grad_fn` up to date, which alters the program."""
    return not tensor._is_view() and not tensor.is_leaf


def if_retained_tensor_is_edited(call, by_slice, words):
    if not is_activation(call.owner):
        return
    reference, spot = weakref.ref(call.owner), Spot(call.owner)

    def check(backward):
        tensor = reference()
        if tensor is None or tensor.grad_fn in (None, spot.node_in(backward)):
            return None
        return (op_of(tensor.grad_fn) == "CopySlices") == by_slice and words

    call.on_backward(call.owner, check)


LSTM = "torch.nn.LSTM.__call__"


def can_be_fused(call):
    sequence = call.argument(1, "input")
    return (
        torch.is_tensor(sequence)
        and sequence.device.type == "cpu"
        and sequence.dtype == torch.float32
        and torch.backends.mkldnn.enabled
        and not call.owner.proj_size
        and needs_grad(call, call.result)
    )


LOADING = "torch.nn.Module.load_state_dict"


def hook_of(call):
    return call.argument(1, "hook")


def hook_does(hook, question, *details):
    return any_of(of_function(one, question, *details) for one in with_closure(hook))
