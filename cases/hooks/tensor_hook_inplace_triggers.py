from torchmatrix.probe.check.conditions import edits_of
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import op_of

from .trigger_helpers import HOOKING, RETAINING, if_retained_tensor_is_edited, is_activation

HOOKED = Memory()  # for a tensor with a hook, how to count its edits since


def edit_since_last_hook(tensor):
    """The op that has edited it, if any has."""
    return HOOKED.get(tensor, int)() and op_of(tensor.grad_fn)


@noting("tensor-hooks-follow-inplace", calls=HOOKING, after=True)
@noting("slice-write-moves-base-hooks", calls=HOOKING, after=True)
def note_hooked(call):
    if is_activation(call.owner):
        HOOKED[call.owner] = edits_of(call.owner)


@trigger("tensor-hooks-follow-inplace", calls=HOOKING, cases=["tensor-hooks-around-inplace"])
def hooks_around_an_edit(call):
    """A tensor gets a hook, is edited in place, and gets another."""
    if edit_since_last_hook(call.owner) not in (0, "CopySlices"):
        words = "this tensor was edited in place since its last hook was registered"
        call.on_backward(call.owner, lambda _: words)


@trigger("slice-write-moves-base-hooks", calls=HOOKING, cases=["tensor-hooks-around-slice-write"])
def hooks_around_a_slice_write(call):
    """A tensor gets a hook, has a slice written to, and gets another."""
    if edit_since_last_hook(call.owner) == "CopySlices":
        words = "a slice of this tensor was written to since its last hook was registered"
        call.on_backward(call.owner, lambda _: words)


undetectable(
    "tensor-hooks-follow-inplace",
    "Whether a view's `grad_fn` is out of date cannot be asked without bringing it up to date.",
    cases=["hook-on-view-after-slice-write"],
)
undetectable(
    "register-hook-refreshes-view",
    "Whether a view's `grad_fn` is out of date cannot be asked without bringing it up to date.",
)


@trigger("slice-write-moves-base-hooks", calls=RETAINING, cases=["retain-grad-then-slice-write"])
def retained_tensor_has_slice_written(call):
    """A slice of a tensor is written to between `retain_grad()` and backward."""
    if_retained_tensor_is_edited(call, True, "a slice of this tensor is written to before backward")
