import torch
from torch import nn

from torchmatrix.probe.check.conditions import tensors_in
from torchmatrix.probe.check.marks import trigger, undetectable


@trigger("sequential-renumbers-after-delete", calls="torch.nn.Sequential.__delitem__")
def layer_with_state_moves_up(call):
    """A layer is deleted from a `Sequential`, and a later one has parameters or buffers."""
    layers, index = list(call.owner), call.arguments[1]
    positions = range(len(layers))
    deleted = positions[index] if isinstance(index, slice) else positions[index:][:1]
    later = [layers[i] for i in positions if deleted and i > deleted[0] and i not in deleted]
    has_state = any(True for layer in later for _ in [*layer.parameters(), *layer.buffers()])
    return has_state and "a layer is deleted before one that has weights"


@trigger(
    "parameter-list-wraps-tensors",
    calls=[
        *("torch.nn.ParameterList", "torch.nn.ParameterList.append"),
        *("torch.nn.ParameterList.extend", "torch.nn.ParameterDict.__setitem__"),
    ],
)
def plain_tensor_is_listed(call):
    """A `ParameterList` or a `ParameterDict` is given a tensor that is no parameter."""
    given = tensors_in([call.arguments[1:], call.keywords])
    is_plain = any(not isinstance(tensor, nn.Parameter) for tensor in given)
    return is_plain and "it is given a tensor that is no parameter"


def is_own_subclass(tensor):
    is_plain = isinstance(tensor, nn.Parameter) and type(tensor).__module__.startswith("torch.")
    return torch.is_tensor(tensor) and type(tensor) is not torch.Tensor and not is_plain


@trigger("subclass-copy-needs-new-empty", calls="torch.Tensor.__deepcopy__")
def subclass_is_copied(call):
    """A tensor subclass that does not define `new_empty` is deep-copied."""
    kind = type(call.owner)
    if is_own_subclass(call.owner) and kind.new_empty is torch.Tensor.new_empty:
        return f"it copies a `{kind.__name__}`"
    return None


undetectable(
    "parameter-keeps-subclass",
    "A parameter is made in `__new__`, which cannot be watched.",
)
