from typing import Iterator

from torchmatrix.probe.check.conditions import needs_grad, uses_foreach
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import of_call, only_if

from .trigger_helpers import BY_NORM, gradients


@trigger("clip-norm-misses-sparse-gradients", calls=BY_NORM)
@trigger("clip-norm-refuses-sparse-gradients", calls=BY_NORM)
@trigger("vector-norm-takes-sparse-tensors", calls=BY_NORM)
def gradient_is_sparse(call):
    """One of the gradients is sparse."""
    return any(grad.is_sparse for grad in gradients(call)) and "one of the gradients is sparse"


def has_sparse_gradient(group):
    return any(p.grad is not None and p.grad.is_sparse for p in group["params"])


def sparse_foreach_groups(optimizer):
    return [g for g in optimizer.param_groups if uses_foreach(g) and has_sparse_gradient(g)]


@trigger(
    "one-entry-sparse-tensor-is-coalesced", calls=["torch.Tensor.values", "torch.Tensor.indices"]
)
def one_entry_is_read(call):
    """The entries of a sparse gradient that has only one are read without `coalesce()`."""
    if call.owner.is_sparse and call.owner._nnz() == 1:
        words = "it reads a sparse gradient with one entry, without `coalesce()`"
        return only_if(words, of_call(call, "comes_from", "grad"))
    return None


@trigger("expanded-sparse-value-is-lost", calls="torch.nn.functional.embedding", after=True)
def one_number_is_looked_up(call):
    """A sparse embedding gives a single number, whose gradient arrives as an expanded tensor."""
    if call.result is not None and call.result.numel() == 1 and call.given.get("sparse"):
        words = "the sparse gradient of this look-up is one expanded number"
        call.on_gradient(call.result, lambda gradient: 0 in gradient.stride() and words)


@trigger("detached-sparse-tensor-can-change", calls="torch.optim.SGD.step")
def momentum_on_sparse_gradient(call):
    """SGD with momentum steps on a sparse gradient."""
    if any(g["momentum"] and has_sparse_gradient(g) for g in call.owner.param_groups):
        return "SGD with momentum steps on a sparse gradient"
    return None


@trigger("sparse-adam-keeps-generator-groups", calls="torch.optim.SparseAdam")
def group_is_a_generator(call):
    """A parameter group of SparseAdam is given as a generator."""
    for group in call.listed(1, "params"):
        if isinstance(group, dict) and isinstance(group.get("params"), Iterator):
            return "a parameter group is given as a generator"
    return None


@trigger("foreach-adagrad-stops-at-sparse-group", calls="torch.optim.Adagrad.step")
@trigger("foreach-adagrad-continues-after-sparse-group", calls="torch.optim.Adagrad.step")
def sparse_beside_another_kind(call):
    """With `foreach`, a group has a sparse gradient, and more than one dtype or device."""
    for group in sparse_foreach_groups(call.owner):
        if len({(p.dtype, p.device) for p in group["params"] if p.grad is not None}) > 1:
            return "a group has a sparse gradient, and more than one dtype or device"
    return None


@trigger("foreach-adagrad-drops-maximize", calls="torch.optim.Adagrad.step")
@trigger("foreach-adagrad-keeps-maximize", calls="torch.optim.Adagrad.step")
def sparse_is_maximized(call):
    """With `foreach` and `maximize=True`, Adagrad steps on a sparse gradient."""
    if any(group.get("maximize") for group in sparse_foreach_groups(call.owner)):
        return "Adagrad steps on a sparse gradient with `foreach` and `maximize`"
    return None


@trigger("mm-differentiates-sparse-operand", calls=["torch.mm", "torch.Tensor.mm"])
def sparse_operand_is_trained(call):
    """The first operand of `mm` is sparse, and needs a gradient."""
    is_trained = needs_grad(call, call.input) and call.input.is_sparse
    return is_trained and "its sparse operand needs a gradient"


undetectable(
    "sparse-invariant-checks-warning",
    "It comes once in a process, from whichever part of torch first builds a sparse tensor.",
)
