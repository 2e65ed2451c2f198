from torch.autograd.function import BackwardCFunction

from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import of_call, only_if


@trigger("custom-node-outlives-its-output", calls="torch.Tensor.grad_fn", after=True)
def custom_node_is_kept(call):
    """The program stores the `grad_fn` of a custom Function's output."""
    if isinstance(call.result, BackwardCFunction):
        return only_if("it stores the node of a custom Function", of_call(call, "is_stored"))
    return None
