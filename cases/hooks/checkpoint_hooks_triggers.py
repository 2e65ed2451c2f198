import torch

from torchmatrix.probe.check.conditions import if_differentiated
from torchmatrix.probe.check.functions import with_closure
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import any_of, of_function, only_if

from ..retain_graph.trigger_helpers import CHECKPOINT, function_of, stops_early


@trigger("checkpoint-stops-early", calls=CHECKPOINT, cases=["forward-hooks-in-checkpoint"])
def hook_at_end_of_checkpoint(call):
    """A non-reentrant checkpoint runs a module that ends with a forward hook."""
    module = function_of(call)
    if getattr(module, "__name__", "") in ("_call_impl", "_wrapped_call_impl"):
        module = module.__self__
    while isinstance(module, torch.nn.Module) and stops_early(call):
        if module._forward_hooks:
            return if_differentiated(call, "the checkpointed module ends with a forward hook")
        module = [None, *module.children()][-1]
    return None


@trigger("checkpoint-stops-early", calls=CHECKPOINT, cases=["except-inside-checkpoint"])
def broad_handler_in_checkpoint(call):
    """The function of a non-reentrant checkpoint catches every exception."""
    if stops_early(call):
        catches = any_of(
            of_function(f, "catches_everything") for f in with_closure(function_of(call))
        )
        if_differentiated(
            call, only_if("the checkpointed function catches every exception", catches)
        )


undetectable(
    "checkpoint-stops-early",
    "It changes only when a tensor is freed, which is no call.",
    cases=["checkpoint-frees-custom-function-output"],
)
