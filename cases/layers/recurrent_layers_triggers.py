import torch

from torchmatrix.probe.check.conditions import is_on_cpu
from torchmatrix.probe.check.marks import trigger

BUILDING = ["torch.nn.RNN", "torch.nn.LSTM", "torch.nn.GRU"]
LSTM = "torch.nn.LSTM.__call__"
PADDING = "torch.nn.utils.rnn.pad_sequence"


@trigger(
    "rnn-takes-nonlinearity-by-position",
    calls="torch.nn.RNN",
    cases=["rnn-with-positional-nonlinearity"],
)
def fourth_argument_is_a_name(call):
    """`nn.RNN` is given "relu" by position, or "tanh" with further arguments after it."""
    rest = call.arguments[4:]
    if rest and isinstance(rest[0], str) and rest != ("tanh",):
        return f'it passes "{rest[0]}" by position'
    return None


@trigger(
    "rnn-takes-nonlinearity-by-position", calls="torch.nn.RNN", cases=["rnn-with-positional-bias"]
)
def fourth_argument_is_bias(call):
    """`nn.RNN` is given `bias` by position."""
    rest = call.arguments[4:]
    return bool(rest) and not isinstance(rest[0], str) and "it passes `bias` by position"


@trigger("lstm-skips-input-check", calls=LSTM)
@trigger("lstm-checks-input-again", calls=LSTM)
def input_has_other_size(call):
    """An LSTM on the CPU is given another number of features than its `input_size`."""
    steps, built = call.argument(1, "input"), call.owner.input_size
    is_plain = type(call.owner).forward is torch.nn.LSTM.forward and is_on_cpu(steps)
    if is_plain and steps.dim() and steps.size(-1) != built:
        return f"it is built for {built} features, and given {steps.size(-1)}"
    return None


@trigger("pad-sequence-moves-to-cpp", calls=PADDING)
@trigger("pad-sequence-unbinds-tensors", calls=PADDING)
def sequences_are_one_tensor(call):
    """`pad_sequence` is given a tensor in place of a list."""
    return torch.is_tensor(call.argument(0, "sequences")) and "it is given a tensor, not a list"


def is_not_int(call, position, name):
    size = call.argument(position, name, 0)
    is_number = hasattr(size, "__index__") and not isinstance(size, int)
    return is_number and f"its `{name}` is a `{type(size).__name__}`"


@trigger("rnn-takes-tensor-as-size", calls=BUILDING)
@trigger("rnn-needs-int-hidden-size", calls=BUILDING)
def hidden_size_is_not_int(call):
    """The `hidden_size` of an RNN is not a Python `int`."""
    return is_not_int(call, 2, "hidden_size")


@trigger("rnn-needs-int-input-size", calls=BUILDING)
def input_size_is_not_int(call):
    """The `input_size` of an RNN is not a Python `int`."""
    return is_not_int(call, 1, "input_size")
