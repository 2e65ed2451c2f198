from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.marks import trigger


@trigger("scalar-conversion-warns", calls="torch.Tensor.__float__")
def tensor_in_graph_becomes_float(call):
    """A tensor that requires a gradient is converted with `float()`."""
    who = "torch itself converts" if call.is_torchs else "it converts"
    return needs_grad(call) and f"{who} a tensor that requires a gradient"


@trigger("train-mode-must-be-bool", calls="torch.nn.Module.train")
def mode_is_no_bool(call):
    """`train()` is given something other than a `bool`."""
    mode = call.argument(1, "mode", True)
    return not isinstance(mode, bool) and f"the mode is of type `{type(mode).__name__}`"
