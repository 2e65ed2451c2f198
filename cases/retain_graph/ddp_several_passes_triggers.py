from torch import nn

from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.memory import Memory

from .trigger_helpers import FORWARD, on_each_pass

BROADCASTS = Memory()  # for a wrapper, a list of one number: how often it has sent its buffers
FIRST_CALL = Memory()  # for a wrapper with a static graph, the passes through its first call


def saves_running_statistics(module):
    is_batch_norm = isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d))
    return is_batch_norm and module.running_mean is not None


@trigger("ddp-buffer-broadcast-is-no-edit", calls=FORWARD)
def buffers_are_sent_before_backward(call):
    """A model with batch norm broadcasts its buffers between a forward pass and its backward."""
    ddp = call.owner
    if ddp not in BROADCASTS:
        BROADCASTS[ddp] = [0] if any(map(saves_running_statistics, ddp.modules())) else None
    count = BROADCASTS.get(ddp)
    if count and ddp.broadcast_buffers:
        count[0] += ddp.require_forward_param_sync
        so_far, words = count[0], "it is called again before this backward, and has batch norm"
        call.on_return(lambda: call.on_backward(call.result, lambda _: count[0] > so_far and words))


def has_static_graph(call):
    return getattr(call.owner, "static_graph", False) and call.grad_enabled


@trigger("static-graph-counts-backwards", calls=FORWARD, cases=["ddp-static-graph-no-sync"])
def first_call_is_not_synchronised(call):
    """With `static_graph=True`, the first call runs under `no_sync()`."""
    is_first = has_static_graph(call) and call.owner not in FIRST_CALL
    if is_first and not call.owner.require_backward_grad_sync:
        return "with `static_graph=True`, its first call runs under `no_sync()`"
    return None


@trigger(
    "static-graph-counts-backwards",
    calls=FORWARD,
    after=True,
    cases=["ddp-static-graph-forward-twice", "ddp-static-graph-backward-twice"],
)
def first_step_has_two_passes(call):
    """With `static_graph=True`, the first backward follows two calls, or the first call has two."""
    if not has_static_graph(call):
        return None
    if call.owner in FIRST_CALL:
        return not FIRST_CALL.get(call.owner) and "it is called twice before its first backward"
    words = "with `static_graph=True`, its first call has two backwards"
    FIRST_CALL[call.owner] = on_each_pass(call, lambda passes: len(passes) > 1 and words)
    return None
