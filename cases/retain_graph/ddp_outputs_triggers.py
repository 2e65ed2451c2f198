import weakref

from torchmatrix.probe.check.conditions import needs_grad, parameters_of
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.memory import Memory

from .trigger_helpers import FORWARD, on_each_pass, outputs_of

EDITING = [f"torch.Tensor.__{name}__" for name in ("iadd", "isub", "imul", "itruediv")]
COLLECTIVES = [f"torch.distributed.{name}" for name in ("all_reduce", "reduce", "broadcast")]
OUTPUTS = Memory()  # those of a wrapper that looks for unused parameters
REACHED = Memory()  # for such a wrapper, the outputs that each backward of its last call reached


def finds_unused(call):
    return call.owner.find_unused_parameters and call.grad_enabled


@noting("ddp-outputs-share-one-node", calls=FORWARD, after=True)
@noting("ddp-clones-outputs", calls=FORWARD, after=True)
def note_outputs(call):
    for output in outputs_of(call) if finds_unused(call) else ():
        OUTPUTS[output] = True


@trigger("ddp-outputs-share-one-node", calls=EDITING, cases=["ddp-edit-returned-loss"])
@trigger("ddp-clones-outputs", calls=EDITING, cases=["ddp-edit-returned-loss"])
def output_is_edited(call):
    """With `find_unused_parameters=True`, an output is edited in place."""
    return call.owner in OUTPUTS and call.grad_enabled and "it edits an output of DDP in place"


undetectable(
    "ddp-outputs-share-one-node",
    "Asking whether two tensors are the same object is no call.",
    cases=["ddp-output-identity"],
)
undetectable(
    "ddp-clones-outputs",
    "Asking whether two tensors are the same object is no call.",
    cases=["ddp-output-identity"],
)


@trigger(
    "ddp-outputs-share-one-node",
    calls=FORWARD,
    after=True,
    cases=["two-losses-ddp-find-unused", "two-losses-ddp-step-between"],
)
def outputs_have_a_backward_each(call):
    """With `find_unused_parameters=True`, two outputs of one call each get their own backward."""
    if finds_unused(call):
        words = "two of its outputs each get their own backward"
        on_each_pass(call, lambda passes: passes[-1] != passes[0] and words)


@noting("ddp-outputs-share-one-node", calls=FORWARD, after=True)
@noting("ddp-second-backward-undefined-gradient", calls=FORWARD, after=True)
def note_passes(call):
    if finds_unused(call):
        REACHED[call.owner] = on_each_pass(call, lambda _: None)


@trigger("ddp-outputs-share-one-node", calls=FORWARD, cases=["ddp-output-left-out"])
def output_was_left_out(call):
    """With `find_unused_parameters=True`, the last step's loss has left out an output."""
    passes = REACHED.get(call.owner, [])
    return len(passes) == 1 and not all(passes[0]) and "the loss leaves out one of its outputs"


@trigger("ddp-second-backward-undefined-gradient", calls=FORWARD)
def step_follows_two_backwards(call):
    """With `find_unused_parameters=True`, the last call has had two backwards through different
    outputs, and a parameter's gradient is now None."""
    passes = REACHED.get(call.owner, [])
    if passes and passes[-1] != passes[0]:
        is_cleared = any(p.requires_grad and p.grad is None for p in parameters_of(call.owner))
        return is_cleared and "its last call has had two backwards, and a gradient is now None"
    return None


@trigger("ddp-graph-needs-wrapper", calls=FORWARD, after=True)
def wrapper_is_gone(call):
    """With `find_unused_parameters=True`, the wrapper is freed before backward."""
    if finds_unused(call):
        wrapper, words = weakref.ref(call.owner), "the wrapper is freed before backward"
        call.on_backward(call.result, lambda _: wrapper() is None and words)


@trigger("ddp-refuses-create-graph", calls=FORWARD, after=True)
def backward_creates_graph(call):
    """`backward(create_graph=True)` passes through DistributedDataParallel."""
    words = "`backward(create_graph=True)` passes through it"
    call.on_backward(call.result, lambda later: later.creates_graph and not later.is_grad and words)


@trigger("collective-in-graph-warns", calls=COLLECTIVES, after=True)
def collective_is_differentiated(call):
    """Backward passes through a tensor that a collective has written to."""
    tensor = call.argument(0, "tensor")
    if needs_grad(call, tensor):
        call.on_backward(tensor, lambda _: "backward passes through this collective")
