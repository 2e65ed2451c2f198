from torchmatrix.probe.check.conditions import tensors_in
from torchmatrix.probe.check.functions import is_running
from torchmatrix.probe.check.marks import trigger, undetectable

from ..grad_reinit.trigger_helpers import PICKLING


@trigger("unserializable-hook-is-honoured", calls=PICKLING)
def tensor_with_marked_hook_is_pickled(call):
    """A tensor is pickled with a hook that is marked as unserializable."""
    for tensor in tensors_in(call.argument(0, "obj")):
        hooks = (tensor._backward_hooks or {}).values()
        if any(hasattr(hook, "__torch_unserializable__") for hook in hooks):
            return "it pickles a tensor whose hook is marked as unserializable"
    return None


@trigger(
    "hooks-run-from-a-snapshot",
    calls="torch.utils.hooks.RemovableHandle.remove",
    cases=["tensor-hook-removes-next-hook"],
)
def later_hook_is_removed(call):
    """A tensor hook removes a later hook of the same tensor."""
    hooks = call.owner.hooks_dict_ref() or {}
    if call.is_in_backward and call.owner.id in hooks:
        earlier = [hook for key, hook in hooks.items() if key < call.owner.id]
        return any(map(is_running, earlier)) and "a hook removes a later one of the same tensor"
    return None


undetectable(
    "hooks-run-from-a-snapshot",
    "While a hook runs, it cannot be told whether anything else holds it.",
    cases=["tensor-hook-removes-itself"],
)
