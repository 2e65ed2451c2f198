import sys
from types import SimpleNamespace

import torch

from torchmatrix.probe.check.conditions import BACKWARD, edits_of, if_differentiated, op
from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import noting, trigger, undetectable
from torchmatrix.probe.check.questions import of_function, only_if

from .trigger_helpers import (
    CHECKPOINT,
    SELECTING,
    inputs_of_non_reentrant,
    is_non_reentrant,
    stops_early,
)


@trigger("checkpoint-is-rewritten", calls=CHECKPOINT, cases=["checkpoint-on-inference-tensor"])
def input_is_from_inference_mode(call):
    """A non-reentrant checkpoint is given a tensor that was made in `inference_mode`."""
    inputs = inputs_of_non_reentrant(call) if hasattr(torch, "inference_mode") else []
    return any(x.is_inference() for x in inputs) and "an input was made in `inference_mode`"


# A cache grows in the first two, and routing shows in the last.
SHAPING = op("cat", "stack", "linear")
SEEN = SimpleNamespace(depth=0, failure=None, selections=0, step=0, shapes=set(), earlier=set())
undetectable(
    "checkpoint-drops-tensors-on-unpack",
    "It changes only when a tensor is freed, which is no call.",
    cases=["checkpoint-frees-custom-function-output"],
)


@trigger("early-stop-frees-custom-function", calls=CHECKPOINT, after=True)
def ends_in_custom_function(call):
    """A non-reentrant checkpoint ends in a custom Function that saves a tensor."""
    function = getattr(getattr(call.result, "grad_fn", None), "_forward_cls", None)
    if function and stops_early(call):
        words = f"it ends in `{function.__name__}`, which saves a tensor"
        if_differentiated(
            call, only_if(words, of_function(function.forward, "uses", "save_for_backward"))
        )


def if_differentiated_again(call, words):
    retained = []

    def check(backward):
        retained.append(backward.retains_graph)
        return len(retained) > 1 and retained[0] and words

    call.on_backward(call.result, check)


@trigger(
    "checkpoint-drops-tensors-on-unpack",
    calls=CHECKPOINT,
    after=True,
    cases=["checkpoint-second-backward"],
)
@trigger(
    "checkpoint-ties-tensors-to-graph",
    calls=CHECKPOINT,
    after=True,
    cases=["checkpoint-second-backward"],
)
@trigger(
    "checkpoint-is-rewritten", calls=CHECKPOINT, after=True, cases=["checkpoint-second-backward"]
)
def second_backward_through_checkpoint(call):
    """Backward passes through a non-reentrant checkpoint a second time."""
    if is_non_reentrant(call):
        if_differentiated_again(call, "backward passes through this checkpoint a second time")


def is_in_checkpoint(call):
    """The first pass of a reentrant one has no grad mode."""
    return call.grad_enabled and is_inside("torch.utils.checkpoint", "checkpoint")


@trigger(
    "checkpoint-drops-tensors-on-unpack",
    calls="torch.autograd.Function.apply",
    cases=["saved-tensors-read-twice-in-checkpoint"],
)
@trigger(
    "checkpoint-ties-tensors-to-graph",
    calls="torch.autograd.Function.apply",
    cases=["saved-tensors-read-twice-in-checkpoint"],
)
@trigger(
    "checkpoint-is-rewritten",
    calls="torch.autograd.Function.apply",
    cases=["saved-tensors-read-twice-in-checkpoint"],
)
def saved_tensors_are_read_twice(call):
    """In a non-reentrant checkpoint, a custom Function reads `ctx.saved_tensors` more than once."""
    is_torchs = call.owner.__module__.startswith("torch.")
    if not is_torchs and is_in_checkpoint(call):
        words = f"`{call.owner.__name__}` reads `saved_tensors` twice in a checkpoint"
        if_differentiated(
            call, only_if(words, of_function(call.owner.backward, "uses_twice", "saved_tensors"))
        )


@trigger("checkpoint-is-rewritten", calls="torch.autograd.grad", cases=["grad-inside-checkpoint"])
def grad_inside_checkpoint(call):
    """The function of a non-reentrant checkpoint calls `autograd.grad`."""
    return is_in_checkpoint(call) and "it is called inside a checkpoint"


@trigger("checkpoint-is-rewritten", calls=CHECKPOINT, cases=["checkpoint-changes-its-input"])
def input_is_edited(call):
    """An input of a non-reentrant checkpoint is edited in place before backward."""
    if is_non_reentrant(call):
        inputs = [x for x in call.arguments[1:] if torch.is_tensor(x) and not x.is_inference()]
        edits, words = list(map(edits_of, inputs)), "an input of this checkpoint is edited in place"
        call.on_return(
            lambda: call.on_backward(call.result, lambda _: any(e() for e in edits) and words)
        )


@noting("checkpoint-is-rewritten", calls=CHECKPOINT, after=True)
@noting("checkpoint-cleans-up-after-error", calls=CHECKPOINT, after=True)
def note_failure(call):
    SEEN.failure = id(call.error) if call.error and is_non_reentrant(call) else None


@trigger("checkpoint-is-rewritten", calls=BACKWARD, cases=["retry-after-error-in-checkpoint"])
@trigger("checkpoint-cleans-up-after-error", calls=BACKWARD)
def retry_inside_handler(call):
    """Backward runs in the handler of an error that came out of a non-reentrant checkpoint."""
    is_handling = id(sys.exc_info()[1]) == SEEN.failure
    return is_handling and "it runs while an error from a checkpoint is being handled"


@noting("checkpoint-checks-recomputed-shapes", calls=CHECKPOINT)
def note_first_pass(call):
    def leave():
        SEEN.depth -= 1

    if is_non_reentrant(call) and call.keywords.get("determinism_check") != "none":
        if SEEN.step != call.step:
            SEEN.step, SEEN.earlier, SEEN.shapes = call.step, SEEN.shapes, set()
        SEEN.depth += 1
        call.on_return(leave)


@trigger("checkpoint-checks-recomputed-shapes", calls=SHAPING, after=True)
def recomputed_shape_is_new(call):
    """While a non-reentrant checkpoint recomputes, `cat`, `stack` or `linear` gives a shape that it
    did not give in the forward pass."""
    if not (SEEN.depth or (SEEN.step and call.is_in_backward)) or not torch.is_tensor(call.result):
        return None
    made = call.name, None if getattr(call.result, "is_nested", False) else call.result.shape
    if SEEN.depth:
        return SEEN.shapes.add(made)
    is_new = made not in SEEN.shapes and made not in SEEN.earlier and call.result.requires_grad
    if is_new and is_inside("torch.utils.checkpoint", "unpack", "unpack_hook"):
        return f"in a checkpoint's recomputation, it gives the new shape {list(made[1])}"
    return None


@noting("selective-checkpoint-replays-by-index", calls=SELECTING)
def note_selection(call):
    SEEN.selections += 1


@trigger(
    "selective-checkpoint-replays-by-index",
    calls=CHECKPOINT,
    cases=["selective-checkpoint-second-backward"],
)
def second_backward_through_selective(call):
    """Backward passes through a selective checkpoint a second time."""
    before, words = SEEN.selections, "backward passes through this selective checkpoint twice"
    call.on_return(lambda: SEEN.selections > before and if_differentiated_again(call, words))
