"""Recurrent layers: the fused LSTM of the CPU, and the weights that an RNN caches."""

import torch

from torchmatrix.probe.check.conditions import edits_of, if_differentiated, needs_grad
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.nodes import whole_of
from torchmatrix.probe.check.questions import any_of, of_function, only_if

LSTM = "torch.nn.LSTM.__call__"


def can_be_fused(call):
    sequence = call.argument(1, "input")
    return (
        torch.is_tensor(sequence)
        and sequence.device.type == "cpu"
        and sequence.dtype == torch.float32
        and torch.backends.mkldnn.enabled
        and not call.owner.proj_size
        and needs_grad(call, call.result)
    )


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["edit-lstm-output"])
def lstm_output_is_edited(call):
    """The output of a one-way float32 LSTM on the CPU is edited in place before backward."""
    if can_be_fused(call) and not call.owner.bidirectional and isinstance(call.result, tuple):
        output, words = call.result[0], "the output of this LSTM is edited in place before backward"
        edits = edits_of(output)
        call.on_backward(whole_of(output), lambda _: edits() and words)


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["penalty-through-lstm"])
@trigger("cpu-lstm-second-derivative", calls=LSTM, after=True)
def lstm_is_differentiated_twice(call):
    """A float32 LSTM on the CPU is differentiated twice."""
    if can_be_fused(call):
        if_differentiated(call, "an LSTM on the CPU is differentiated twice", order=2)


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["lstm-parameter-hook-order"])
def order_of_hooks_is_recorded(call):
    """Several parameters of a float32 LSTM on the CPU have hooks, and one appends to a list."""
    hooks = [hook for p in call.owner.parameters() for hook in (p._backward_hooks or {}).values()]
    if len(hooks) > 1 and can_be_fused(call):
        appends = any_of(of_function(hook, "uses", "append") for hook in hooks)
        words = "hooks on this LSTM's parameters record the order of their calls"
        if_differentiated(call, only_if(words, appends))


@trigger("rnn-notices-replaced-weights", calls="torch.nn.RNNBase.__call__")
def cached_weight_is_stale(call):
    """An RNN runs with a parameter that was replaced other than by assignment."""
    rnn = call.owner
    cached = dict(zip(rnn._flat_weights_names, rnn._flat_weights))

    def check():
        stale = (n for n, weight in cached.items() if rnn._parameters.get(n, weight) is not weight)
        name = next(stale, None)
        return name and f"`{name}` was replaced since the RNN cached it"

    call.on_return(check)  # a pre-hook may be what replaces it
