from torch.autograd.function import BackwardCFunction

from torchmatrix.probe.check.conditions import tensors_in
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import of_function, only_if

from .trigger_helpers import APPLYING, if_view_is_edited, inputs_of


@trigger("function-frees-saved-dirty-view", calls=APPLYING)
def saved_view_is_edited(call):
    """A custom Function edits a view in place, and saves a tensor."""
    views = [x for x in inputs_of(call) if x.requires_grad and x._is_view()]
    saves = of_function(call.owner.forward, "uses", "save_for_backward")
    if_view_is_edited(call, views, only_if("it edits a view in place and saves it", saves))


@trigger("collector-sees-function-context", calls=APPLYING, after=True)
def output_is_kept_on_context(call):
    """A custom Function stores its own output as an attribute of `ctx`."""
    for output in tensors_in(call.result):
        kept = vars(output.grad_fn) if isinstance(output.grad_fn, BackwardCFunction) else {}
        name = next((name for name, value in kept.items() if value is output), None)
        if name:
            return f"`{call.owner.__name__}` stores its output as `ctx.{name}`"
    return None
