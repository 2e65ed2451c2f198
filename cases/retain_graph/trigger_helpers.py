"""What the triggers of several files share."""

import torch

from torchmatrix.probe.check.conditions import BACKWARD, edits_of, tensors_in
from torchmatrix.probe.check.nodes import Spot
from torchmatrix.probe.check.questions import of_function, only_if

INTO_GRAD, GRAD = BACKWARD


CHECKPOINT = "torch.utils.checkpoint.checkpoint"


def inputs_of_non_reentrant(call):
    is_non_reentrant = call.keywords.get("use_reentrant") is False and call.grad_enabled
    return [x for x in call.arguments[1:] if torch.is_tensor(x)] if is_non_reentrant else []


SELECTING = "torch.utils.checkpoint.create_selective_checkpoint_contexts"


def function_of(call):
    return call.argument(0, "function")


def is_non_reentrant(call):
    return call.keywords.get("use_reentrant") is False and call.grad_enabled


def stops_early(call):
    is_allowed = getattr(torch.utils.checkpoint, "_enable_checkpoint_early_stop", None) is not False
    return is_non_reentrant(call) and is_allowed and call.keywords.get("early_stop", True)


APPLYING = "torch.autograd.Function.apply"


def inputs_of(call):
    return [argument for argument in call.arguments[1:] if torch.is_tensor(argument)]


def if_view_is_edited(call, views, words):
    if views and call.grad_enabled:
        edits = list(map(edits_of, views))
        found = only_if(words, of_function(call.owner.forward, "uses", "mark_dirty"))
        call.on_return(lambda: any(count() for count in edits) and found)


FORWARD = "torch.nn.parallel.DistributedDataParallel.__call__"


def outputs_of(call):
    return [output for output in tensors_in(call.result) if output.grad_fn is not None]


def on_each_pass(call, check):
    """Ask `check` with the passes so far: for each, whether it has reached each of the outputs."""
    outputs, passes = outputs_of(call), []
    spots = list(map(Spot, outputs))

    def record(backward):
        passes.append([spot.is_reached(backward) for spot in spots])
        return check(passes)

    call.on_backward(outputs, record)
    return passes


EDITED = "is edited in place before backward"
