from torchmatrix.probe.check.conditions import tensors_in
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import of_call, only_if

MULTI_HOOKING = "torch.autograd.graph.register_multi_grad_hook"


@trigger("multi-grad-hook-drops-its-tensors", calls=MULTI_HOOKING)
def multi_grad_hook_on_activation(call):
    """A multi-grad hook is put on an activation, and its handle is dropped."""
    if not all(t.is_leaf for t in tensors_in(call.argument(0, "tensors"))):
        return only_if(
            "it hooks an activation, and never removes the hook", of_call(call, "is_dropped")
        )
    return None


@trigger("multi-grad-hook-enables-grad", calls=MULTI_HOOKING)
def multi_grad_hook_under_no_grad(call):
    """A multi-grad hook is put on a parameter under `no_grad`."""
    if not call.grad_enabled and any(t.is_leaf for t in tensors_in(call.argument(0, "tensors"))):
        return "it hooks a parameter under `no_grad`"
    return None
