"""Whether a tensor gets a `.grad`, and what kind of tensor that is."""

import torch

from torchmatrix.probe.check.conditions import (
    if_differentiated,
    is_under_autocast,
    name_later,
    needs_grad,
    op,
)
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import no, of_call, only_if

CASTING = op("linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d")
LEAVING_AUTOCAST = ["torch.autocast.__exit__", "torch.cuda.amp.autocast.__exit__"]
ASSIGNED = Memory()  # tensors whose `.grad` the program has assigned
CONJUGATED = Memory()  # what `conj()` returned, and the gradients that came through it
CONJUGATED_LEAVES = Memory()
FIRST_CASTS = {}  # for the id of a weight in the cache of autocast, whether its cast has a graph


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


def is_cached_by_autocast(weight):
    if not (weight.requires_grad and weight.dtype == torch.float32 and weight.is_leaf):
        return False
    is_cache_on = getattr(torch, "is_autocast_cache_enabled", lambda: True)
    return is_under_autocast(weight.device.type) and is_cache_on()


@noting(
    "autocast-cache-keeps-gradient",
    calls=[*LEAVING_AUTOCAST, "torch.clear_autocast_cache"],
    after=True,
)
def note_cache_cleared(call):
    depth = torch.autocast_increment_nesting() - 1  # there is no other way to read it
    torch.autocast_decrement_nesting()
    if not depth or call.name not in LEAVING_AUTOCAST:
        FIRST_CASTS.clear()


@trigger("autocast-cache-keeps-gradient", calls=CASTING)
def trained_after_no_grad_pass(call):
    """Within one autocast block, a weight is first used under `no_grad`, and then trained."""
    weight = call.argument(1, "weight")
    if not (torch.is_tensor(weight) and is_cached_by_autocast(weight)):
        return
    had_graph = FIRST_CASTS.setdefault(id(weight), call.grad_enabled)
    if call.grad_enabled and not had_graph:
        name = name_later(weight)

        def words():
            return f"{name()} was first used under `no_grad` in this autocast block"

        if_differentiated(call, words)
        # With an input that needs no gradient either, backward never comes here to be asked.
        call.on_return(
            lambda: torch.is_tensor(call.result) and not call.result.requires_grad and words
        )
