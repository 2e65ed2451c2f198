import torch

from torchmatrix.probe.check.conditions import elements_of, op, when
from torchmatrix.probe.check.marks import trigger, undetectable


@trigger("linspace-needs-steps", calls=["torch.linspace", "torch.logspace"])
def steps_is_missing(call):
    """`linspace` or `logspace` is called without `steps`."""
    return call.argument(2, "steps") is None and "it does not pass `steps`"


@trigger("meshgrid-asks-for-indexing", calls="torch.meshgrid")
def indexing_is_missing(call):
    """`meshgrid` is called without `indexing`, and with no fallback."""
    is_missing = call.keywords.get("indexing") is None
    return is_missing and "it does not pass `indexing`"


@trigger("cross-asks-for-dim", calls=op("cross"))
def dim_is_missing(call):
    """`cross` is called without `dim`."""
    return call.argument(2, "dim") is None and "it does not pass `dim`"


@trigger("t-warns-beyond-matrices", calls="torch.Tensor.T")
def tensor_is_no_matrix(call):
    """`.T` is read from a tensor of more than two dimensions."""
    return call.owner.dim() > 2 and f"it takes `.T` of {call.owner.dim()} dimensions"


@trigger(
    "variance-warns-without-freedom", calls=op("std", "var", "std_mean", "var_mean"), after=True
)
def sample_has_one_element(call):
    """A sample deviation or variance is taken of one element."""
    result = call.result[0] if isinstance(call.result, tuple) else call.result
    if result is None or not 0 < result.numel() == call.input.numel():
        return None
    return when(elements_of(result).isnan().all(), "it takes the deviation of one element")


@trigger("format-refuses-subclasses", calls="torch.Tensor.__format__")
def subclass_is_formatted(call):
    """A scalar parameter or tensor subclass is printed with a format such as `:.2f`."""
    tensor, spec = call.arguments
    if spec and type(tensor) is not torch.Tensor and tensor.dim() == 0:
        return f"it formats a `{type(tensor).__name__}` with `:{spec}`"
    return None


undetectable(
    "deterministic-empty-is-nan",
    "Whether an element of `torch.empty` is read before it is written cannot be seen from Python.",
)
undetectable(
    "legacy-sparse-constructor-warns",
    "The constructor is a type in C++, which cannot be watched. Search for `sparse.FloatTensor`.",
)


@trigger(
    "named-tensors-are-removed",
    calls=[
        f"torch.Tensor.{name}"
        for name in ("refine_names", "rename", "rename_", "align_to", "align_as", "names")
    ],
)
def names_are_used(call):
    """The program names the dimensions of a tensor, or reads their names, with no fallback."""
    return not call.is_torchs and f"it uses `{call.name}`"


@trigger(
    "gradcheck-options-are-keywords",
    calls=["torch.autograd.gradcheck", "torch.autograd.gradgradcheck"],
)
def option_is_positional(call):
    """`gradcheck` or `gradgradcheck` is given `eps` by position."""
    allowed = 3 if call.name.endswith("gradgradcheck") else 2
    return len(call.arguments) > allowed and "it passes `eps` by position"


@trigger("softmax-backward-takes-dtype", calls="torch._softmax_backward_data")
def last_argument_is_a_tensor(call):
    """`_softmax_backward_data` is given a tensor as its last argument, with no fallback."""
    is_old = torch.is_tensor(call.argument(3, "self"))
    return is_old and "its last argument is a tensor"


@trigger("asarray-keeps-requires-grad", calls="torch.asarray")
def trained_tensor_is_converted(call):
    """`asarray` is given a tensor that needs a gradient, and no `requires_grad`."""
    is_trained = getattr(call.argument(0, "obj"), "requires_grad", False)
    is_chosen = call.keywords.get("requires_grad") is not None
    return is_trained and not is_chosen and "it is given a tensor that needs a gradient"
