from torchmatrix.probe.check.conditions import BACKWARD, name_of
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.nodes import Spot, op_of
from torchmatrix.probe.check.questions import any_of, no, of_argument, of_call, of_function, only_if

from .trigger_helpers import HOOKING, RETAINING, hook_does, hook_of

POST_HOOKING = "torch.Tensor.register_post_accumulate_grad_hook"
HOOKED, POST_HOOKED = Memory(), Memory()  # for a tensor, the place of its last such hook
RETAINED = Memory()
PROBED = Memory()  # for a retained input of `autograd.grad`, the place of that call
PRE_HOOKED = Memory()  # for a tensor, whether each read of its `grad_fn` put a pre-hook on that


def is_ready_for_none(hook):
    """A hook that speaks of None is ready for it, or has itself cleared the gradient."""
    return any_of([hook_does(hook, "speaks_of_none"), hook_does(hook, "uses", "zero_grad")])


@noting("tensor-hooks-run-in-the-engine", calls=HOOKING)
def note_hooked(call):
    HOOKED[call.owner] = call.place


@noting("tensor-hooks-run-in-the-engine", calls=RETAINING)
def note_retained(call):
    RETAINED[call.owner] = True


@trigger(
    "tensor-hooks-run-in-the-engine",
    calls="torch.autograd.grad",
    after=True,
    cases=["tensor-hook-on-autograd-grad-input"],
)
def input_of_grad_is_hooked(call):
    """An input of `autograd.grad` has a hook, and no other input lies below it."""
    gradients = call.result if HOOKED and isinstance(call.result, tuple) else ()
    for tensor, gradient in zip(call.backward.inputs, gradients):
        is_hooked = gradient is not None and tensor in HOOKED and tensor._backward_hooks
        if is_hooked and tensor.grad_fn not in call.backward.nodes:
            return HOOKED.get(tensor).says("this tensor is an input of `autograd.grad`")
    return None


def hooked_leaves(call, hooked):
    return [leaf for leaf in call.backward.leaves if leaf in hooked] if hooked else []


@trigger(
    "tensor-hooks-run-in-the-engine", calls=BACKWARD, cases=["tensor-hook-frozen-after-forward"]
)
def hooked_leaf_is_frozen(call):
    """A hooked parameter is frozen between forward and backward, and its hook does not ask."""
    for leaf in hooked_leaves(call, HOOKED):
        if not leaf.requires_grad and leaf._backward_hooks:
            asks = (
                hook_does(hook, "uses", "requires_grad") for hook in leaf._backward_hooks.values()
            )
            found = HOOKED.get(leaf).says(
                lambda leaf=leaf: f"{name_of(leaf)} is frozen between forward and backward"
            )
            return only_if(found, any_of(map(no, asks)))
    return None


def if_left_without_gradient(call, hooked, hooks_of):
    leaves = [leaf for leaf in hooked_leaves(call, hooked) if leaf.requires_grad]

    def check():
        for leaf in leaves:
            if leaf.grad is None and hooks_of(leaf):
                found = hooked.get(leaf).says("the gradient that arrives for this tensor is None")
                return only_if(
                    found, any_of(no(is_ready_for_none(h)) for h in hooks_of(leaf).values())
                )
        return None

    call.on_return(lambda: call.error is None and check())


@trigger(
    "tensor-hooks-run-in-the-engine",
    calls="torch.autograd.backward",
    cases=["tensor-hook-on-none-gradient"],
)
def hooked_leaf_gets_none(call):
    """Backward reaches a hooked parameter with a gradient of None, and its hook does not ask."""
    if HOOKED:
        if_left_without_gradient(call, HOOKED, lambda leaf: leaf._backward_hooks)


@noting("post-accumulate-hook-fires-without-gradient", calls=POST_HOOKING)
def note_post_hooked(call):
    POST_HOOKED[call.owner] = call.place


@trigger("post-accumulate-hook-fires-without-gradient", calls="torch.autograd.backward")
def post_hooked_leaf_gets_none(call):
    """Backward reaches a parameter that has a post-accumulate hook with a gradient of None, and
    the hook does not ask."""
    if POST_HOOKED:
        if_left_without_gradient(call, POST_HOOKED, lambda leaf: leaf._post_accumulate_grad_hooks)


@trigger("tensor-hooks-run-in-the-engine", calls=HOOKING, cases=["retain-grad-then-hook"])
def hook_follows_retain_grad(call):
    """A hook that returns a gradient is registered after `retain_grad()`."""
    if call.owner in RETAINED and not call.owner.is_leaf:
        words = "this hook returns a gradient, and was registered after `retain_grad()`"
        found = only_if(words, of_function(hook_of(call), "returns_value"))
        call.on_backward(call.owner, lambda _: found)


@noting("tensor-hooks-run-in-the-engine", calls=["torch.autograd.grad", "torch.Tensor.grad="])
def note_probed(call):
    if call.name != "torch.autograd.grad":
        return PROBED.forget(call.owner)
    for tensor in call.backward.inputs if RETAINED else ():
        is_reached = tensor in RETAINED and tensor.grad_fn in call.backward.graph
        if is_reached and tensor.grad_fn not in call.backward.nodes:
            PROBED[tensor] = call.place
    return None


@trigger(
    "tensor-hooks-run-in-the-engine",
    calls="torch.Tensor.grad",
    cases=["retain-grad-on-autograd-grad-input"],
)
def retained_input_is_read(call):
    """The program reads the retained `.grad` of a tensor that was an input of `autograd.grad`."""
    place = PROBED.get(call.owner)
    return place and place.says("one of its inputs retains its gradient, which is read later")


@noting("tensor-hooks-run-in-the-engine", calls="torch.Tensor.grad_fn")
def note_pre_hooked(call):
    if not call.is_torchs and not call.owner.is_leaf:
        question = of_call(call, "goes_to", "register_prehook")
        PRE_HOOKED[call.owner] = {**PRE_HOOKED.get(call.owner, {}), question: None}


@trigger(
    "tensor-hooks-run-in-the-engine", calls=HOOKING, cases=["node-prehook-and-tensor-hook-order"]
)
def hook_follows_pre_hook(call):
    """A tensor gets a hook after its `grad_fn` has got a pre-hook."""
    if call.owner in PRE_HOOKED:
        words = "this tensor's `grad_fn` already has a pre-hook"
        found = only_if(words, any_of(PRE_HOOKED.get(call.owner)))
        call.on_backward(call.owner, lambda _: found)


undetectable(
    "tensor-hooks-run-in-the-engine",
    "A hook on an accumulator is registered in C++, on a node that any line may have fetched.",
    cases=["accumulator-hook-after-tensor-hook"],
)


@trigger("mean-gradient-is-expanded", calls=HOOKING, after=True)
def hook_edits_gradient_of_mean(call):
    """A hook edits its gradient in place, and only `mean()` has used its tensor."""
    if call.owner.numel() > 1 and not call.owner.is_leaf:
        spot, words = (
            Spot(call.owner),
            "this hook edits a gradient that comes straight from `mean()`",
        )
        found = only_if(words, of_argument(hook_of(call), 0, "edits"))
        call.on_backward(
            call.owner,
            lambda backward: list(map(op_of, spot.users_in(backward))) == ["Mean"] and found,
        )
