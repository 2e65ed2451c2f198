from types import SimpleNamespace

from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.functions import with_closure
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.questions import any_of, no, of_function, only_if

ENTERING = "torch.autograd.graph.saved_tensors_hooks.__enter__"
LEAVING = "torch.autograd.graph.saved_tensors_hooks.__exit__"
PRODUCT = ["torch.Tensor.__mul__", "torch.Tensor.__rmul__", "torch.Tensor.mul", "torch.mul"]
FOREACH = [f"torch._foreach_{name}_" for name in ("add", "sub", "mul", "div", "addcmul", "addcdiv")]
CHECKPOINT = "torch.utils.checkpoint.checkpoint"
SELECTING = "torch.utils.checkpoint.create_selective_checkpoint_contexts"
IN_FORCE = []  # the contexts that were entered, the innermost last
SEEN = SimpleNamespace(selections=0)


@noting("saved-tensor-hooks-nest", calls=[ENTERING, LEAVING], after=True)
@noting("pack-hook-skips-python-numbers", calls=[ENTERING, LEAVING], after=True)
@noting("operands-saved-in-another-order", calls=[ENTERING, LEAVING], after=True)
@noting("checkpoint-is-rewritten", calls=[ENTERING, LEAVING], after=True)
@noting("checkpoint-saves-inputs-directly", calls=[ENTERING, LEAVING], after=True)
@noting("selective-checkpoint-warns-under-hooks", calls=[ENTERING, LEAVING], after=True)
@noting("selective-checkpoint-refuses-hooks", calls=[ENTERING, LEAVING], after=True)
@noting("allow-mutation-handles-foreach", calls=[ENTERING, LEAVING], after=True)
def note_context(call):
    if call.owner in IN_FORCE:
        IN_FORCE.remove(call.owner)
    if call.name == ENTERING and call.error is None:
        IN_FORCE.append(call.owner)


def own_pack_hook():
    """The pack hook in force, if it is the program's."""
    hook = IN_FORCE[-1].pack_hook if IN_FORCE else None
    return None if str(getattr(hook, "__module__", "")).startswith("torch.") else hook


def pack_hook_uses(*names):
    return any_of(of_function(one, "uses", *names) for one in with_closure(own_pack_hook()))


@trigger("saved-tensor-hooks-nest", calls=ENTERING)
def contexts_are_nested(call):
    """`saved_tensors_hooks` is entered inside another."""
    return IN_FORCE and not call.is_torchs and "it is entered inside other saved-tensor hooks"


@trigger("pack-hook-skips-python-numbers", calls=PRODUCT)
def number_is_saved(call):
    """A tensor is multiplied by a Python number, under a pack hook that does not ask for sizes."""
    if IN_FORCE and isinstance(call.argument(1, "other"), (int, float)) and needs_grad(call):
        words = "it multiplies by a Python number under a pack hook"
        return own_pack_hook() and only_if(words, no(pack_hook_uses("dim", "ndim", "numel")))
    return None


@trigger("operands-saved-in-another-order", calls=PRODUCT)
def both_operands_are_saved(call):
    """Two tensors that need gradients are multiplied, under a pack hook that appends to a list."""
    other = call.argument(1, "other")
    if IN_FORCE and other is not call.input and own_pack_hook():
        is_both = needs_grad(call, call.input) and needs_grad(call, other)
        words = "it saves both operands, under a pack hook that records their order"
        return is_both and only_if(words, pack_hook_uses("append"))
    return None


@trigger("checkpoint-is-rewritten", calls=CHECKPOINT, cases=["pack-hook-around-checkpoint"])
@trigger(
    "checkpoint-saves-inputs-directly", calls=CHECKPOINT, cases=["pack-hook-around-checkpoint"]
)
def checkpoint_under_pack_hook(call):
    """A non-reentrant checkpoint runs under a pack hook of the program's own."""
    if call.keywords.get("use_reentrant") is False and call.grad_enabled and own_pack_hook():
        return "this checkpoint runs under a pack hook"
    return None


@noting("selective-checkpoint-warns-under-hooks", calls=SELECTING)
@noting("selective-checkpoint-refuses-hooks", calls=SELECTING)
def note_selection(call):
    SEEN.selections += 1


@trigger("selective-checkpoint-warns-under-hooks", calls=CHECKPOINT)
@trigger("selective-checkpoint-refuses-hooks", calls=CHECKPOINT)
def selective_checkpoint_under_hooks(call):
    """A selective checkpoint under saved-tensor hooks lacks `respect_saved_tensors_hooks`."""
    is_hooked = IN_FORCE and "checkpoint" not in type(IN_FORCE[-1]).__module__
    if is_hooked and "respect_saved_tensors_hooks" not in call.keywords:
        before, words = SEEN.selections, "this selective checkpoint runs under saved-tensor hooks"
        call.on_return(lambda: SEEN.selections > before and words)


@trigger("allow-mutation-handles-foreach", calls=FOREACH)
def foreach_while_mutation_is_allowed(call):
    """An in-place `_foreach` op runs under `allow_mutation_on_saved_tensors`."""
    is_allowed = any(type(context).__name__ == "_swap_with_cloned" for context in IN_FORCE)
    return is_allowed and "it runs under `allow_mutation_on_saved_tensors`"


undetectable(
    "unpacked-tensor-has-its-own-version",
    "Any op may save the tensor, and only calling the pack hook would show that it copies.",
)
