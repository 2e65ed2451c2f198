import functools

import torch

from torchmatrix.probe.check.conditions import needs_grad, op
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import op_of, users_of
from torchmatrix.probe.check.questions import no, of_call, only_if

ASSIGNED = Memory()  # tensors whose `.grad` the program has assigned
CONJUGATED = Memory()  # what `conj()` returned, and the gradients that came through it
CONJUGATED_LEAVES = Memory()


@trigger("tensor-keeps-its-python-object", calls="torch.Tensor.grad")
def attribute_is_set_on_grad(call):
    """The program sets an attribute of its own on a `.grad` that it does not hold."""
    sets = of_call(call, "gets_own_attribute", "data", "requires_grad")
    return only_if("it sets an attribute on `.grad`", sets)


@noting("grad-layout-ignores-unit-dimensions", calls="torch.Tensor.grad=")
def note_assigned(call):
    ASSIGNED[call.owner] = True


@trigger("grad-layout-ignores-unit-dimensions", calls="torch.Tensor.grad")
def strides_are_read(call):
    """The program reads the strides of a gradient that has a dimension of size one."""
    if 1 in call.owner.shape and call.owner not in ASSIGNED:
        words = "it reads the strides of a gradient that has a dimension of size one"
        return only_if(words, of_call(call, "goes_to", "stride"))
    return None


@noting("conjugate-is-a-view", calls=op("conj"), after=True)
def note_conjugated(call):
    if call.result is not None and call.result.is_complex():
        CONJUGATED[call.result] = True
        if needs_grad(call) and call.input.is_leaf:
            CONJUGATED_LEAVES[call.input] = True


@noting("conjugate-is-a-view", calls="torch.Tensor.grad", after=True)
def note_conjugated_gradient(call):
    if call.result is not None and call.owner in CONJUGATED_LEAVES:
        CONJUGATED[call.result] = True


@trigger("conjugate-is-a-view", calls=["torch.view_as_real", "torch.Tensor.numpy"])
def conjugate_is_read_as_memory(call):
    """`view_as_real` or `numpy` is given a result of `conj()`, or a gradient from one."""
    return call.input in CONJUGATED and "it is given a tensor that came through `conj()`"


@trigger("subclass-method-returns-same-object", calls="torch.Tensor.requires_grad_")
def subclass_result_is_kept(call):
    """The program goes on with what `requires_grad_()` returns for a tensor subclass."""
    is_subclass = type(call.owner) is not torch.Tensor
    if is_subclass and not isinstance(call.owner, torch.nn.Parameter) and not call.is_torchs:
        words = f"it goes on with what this returns for a `{type(call.owner).__name__}`"
        is_kept = no(of_call(call, "is_dropped"))
        return call.argument(1, "requires_grad", True) and only_if(words, is_kept)
    return None


CANNOT_BE_WRITTEN = "its second derivative alone makes a `.grad`, which may not be writable"


def is_only_signed(node, backward):
    users = users_of(node, backward)
    return users and all(op_of(user) in ("Sgn", "Sign") for user in users)


def starts_grad_from_sign(identity, backward):
    leaves = (node for node in backward.nodes if id(getattr(node, "variable", None)) == identity)
    is_new = any(node.variable.grad is None and is_only_signed(node, backward) for node in leaves)
    return is_new and not backward.is_grad and CANNOT_BE_WRITTEN


@trigger("sgn-gradient-is-immutable-zero", calls=op("abs"), after=True)
def abs_of_leaf_twice(call):
    """A leaf that has no `.grad` gets one from nothing but a second derivative through `abs`."""
    if needs_grad(call) and call.input.is_leaf:
        check = functools.partial(starts_grad_from_sign, id(call.input))
        call.on_backward(call.result, check, order=2)
