import torch

from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.questions import no, of_call, only_if

from .trigger_helpers import LEAVING


@trigger("full-hook-warns-on-other-outputs", calls=LEAVING)
def output_is_no_tuple(call):
    """A module with a full backward hook returns neither a tensor nor a tuple."""
    output = call.arguments[1]
    if not isinstance(output, (torch.Tensor, tuple)):
        return f"a module with a full backward hook returns a `{type(output).__name__}`"
    return None


@trigger("full-hook-rebuilds-tuple-type", calls=LEAVING, cases=["full-hook-with-named-tuple"])
def output_is_named_tuple(call):
    """A module with a full backward hook returns a named tuple, and the caller does not rebuild
    it."""
    output = call.arguments[1]
    is_named = isinstance(output, tuple) and hasattr(output, "_make")
    if is_named and needs_grad(call, output):
        name = type(output).__name__
        words = f"a module with a full backward hook returns the named tuple `{name}`"
        return only_if(words, no(of_call(call, "goes_to", name, "_make")))
    return None


@trigger("full-hook-rebuilds-tuple-type", calls=LEAVING, cases=["full-hook-with-torch-return-type"])
def output_is_return_type(call):
    """A module with a full backward hook returns one of `torch.return_types`."""
    output = call.arguments[1]
    if type(output).__module__ == "torch.return_types" and needs_grad(call, output):
        return f"a module with a full backward hook returns what `{type(output).__name__}` gave it"
    return None
