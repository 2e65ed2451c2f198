import torch

from torchmatrix.probe.check.conditions import tensors_in
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import no, of_call, only_if

from .trigger_helpers import PICKLING

COPYING = "torch.Tensor.__deepcopy__"


def attribute_at_stake(tensor):
    """Libraries leave flags on parameters, and nothing depends on a copy having those."""
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        return next((k for k, value in vars(tensor).items() if not isinstance(value, bool)), None)
    return None


def unless_taken_along(call, words):
    return only_if(words, no(of_call(call, "attributes_go_separately")))


@trigger("pickle-keeps-tensor-attributes", calls=PICKLING)
def tensor_with_attribute_is_pickled(call):
    """A tensor that has an attribute of the program's own is pickled or saved."""
    name = next(filter(None, map(attribute_at_stake, tensors_in(call.argument(0, "obj")))), None)
    return name and unless_taken_along(call, f"it pickles a tensor that has the attribute `{name}`")


@trigger("deepcopy-keeps-tensor-attributes", calls=COPYING)
def tensor_with_attribute_is_copied(call):
    """A plain tensor that has an attribute of the program's own is deep-copied."""
    name = attribute_at_stake(call.owner)
    return name and unless_taken_along(call, f"it copies a tensor that has the attribute `{name}`")


@trigger("deepcopy-keeps-sparse-requires-grad", calls=COPYING)
def sparse_leaf_is_copied(call):
    """A sparse tensor that needs a gradient is deep-copied, and the copy is not told so again."""
    if call.owner.is_sparse and call.owner.requires_grad:
        is_told = of_call(call, "part_goes_to", "requires_grad_")
        return only_if("it copies a sparse tensor that needs a gradient", no(is_told))
    return None


undetectable("unpickling-warns-about-load", "It is `pickle` that makes the call, from C.")
undetectable("unpickling-is-quiet-again", "It is `pickle` that makes the call, from C.")
