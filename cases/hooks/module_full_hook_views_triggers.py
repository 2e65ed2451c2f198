import torch

from torchmatrix.probe.check.conditions import needs_grad
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import any_of, no, of_argument, of_call, only_if

from .trigger_helpers import ENTERING, inputs_of


def constant_positions(call):
    """Those of the tensors that need no gradient, beside one that does."""
    arguments = call.arguments[1] if needs_grad(call, inputs_of(call)) else ()
    return [i for i, x in enumerate(arguments) if torch.is_tensor(x) and not x.requires_grad]


def if_constant_input(call, question, verb):
    asked = [of_argument(call.owner.module, at, question) for at in constant_positions(call)]
    words = f"a module with a full backward hook {verb} an input that needs no gradient"
    return asked and only_if(words, any_of(asked))


@trigger(
    "custom-function-views-constant-inputs",
    calls=ENTERING,
    cases=["full-hook-with-accumulator-input"],
)
def constant_input_is_edited(call):
    """A module with a full backward hook writes into an input that needs no gradient."""
    return if_constant_input(call, "edits", "edits")


@trigger(
    "custom-function-views-constant-inputs", calls=ENTERING, cases=["full-hook-and-mask-identity"]
)
def constant_input_is_kept(call):
    """A module with a full backward hook keeps an input that needs no gradient, or asks for its
    identity."""
    return if_constant_input(call, "goes_by_identity", "goes by the identity of")


undetectable(
    "custom-function-views-constant-inputs",
    "Asking whether two tensors are the same object is no call.",
    cases=["dirty-function-returns-its-input"],
)


@trigger("custom-function-view-keeps-subclass", calls=ENTERING)
def subclass_passes_through(call):
    """A tensor subclass enters a module with a full backward hook, and the caller does not put the
    class back."""
    inputs = inputs_of(call)
    kinds = [type(x) for x in inputs if not isinstance(x, torch.nn.Parameter)]
    kind = next((kind for kind in kinds if kind is not torch.Tensor), None)
    if kind and needs_grad(call, inputs):
        words = f"a `{kind.__name__}` enters a module with a full backward hook"
        return only_if(words, no(of_call(call, "goes_to", "as_subclass")))
    return None
