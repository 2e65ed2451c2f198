from torchmatrix.probe.check.conditions import if_differentiated
from torchmatrix.probe.check.marks import trigger

from ..hooks.trigger_helpers import LSTM, can_be_fused


@trigger("hardswish-second-derivative", calls="torch.nn.functional.hardswish")
@trigger("grid-sample-second-derivative", calls="torch.nn.functional.grid_sample")
@trigger("cdist-second-derivative", calls="torch.cdist")
def op_is_differentiated_twice(call):
    """A second derivative passes through the op."""
    if_differentiated(call, f"`{call.name.rpartition('.')[2]}` is differentiated twice", order=2)


@trigger("layer-norm-third-derivative-is-wrong", calls="torch.nn.functional.layer_norm")
def layer_norm_three_times(call):
    """A third derivative passes through layer norm."""
    if_differentiated(call, "layer norm is differentiated three times", order=3)


@trigger("batch-norm-refuses-third-derivative", calls="torch.nn.functional.batch_norm")
def batch_norm_three_times(call):
    """A third derivative passes through batch norm in training mode."""
    if call.argument(5, "training"):
        if_differentiated(call, "batch norm is differentiated three times", order=3)


@trigger("cpu-lstm-is-one-node", calls=LSTM, after=True, cases=["penalty-through-lstm"])
@trigger("cpu-lstm-second-derivative", calls=LSTM, after=True)
def lstm_is_differentiated_twice(call):
    """A float32 LSTM on the CPU is differentiated twice."""
    if can_be_fused(call):
        if_differentiated(call, "an LSTM on the CPU is differentiated twice", order=2)
