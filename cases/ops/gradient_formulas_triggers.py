import functools

import torch

from torchmatrix.probe.check.conditions import (
    elements_of,
    if_differentiated,
    if_gradient_reaches,
    needs_grad,
    op,
    paired_elements_of,
    values_of,
    when,
)
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.check.questions import of_call, only_if

NORM = ["torch.norm", "torch.Tensor.norm"]
LINALG_NORM = ["torch.linalg.norm", "torch.linalg.vector_norm"]
CLAMP = op("clamp", "clip", "clamp_min", "clamp_max")
FMAX = op("fmax", "fmin")
XLOGY = [*op("xlogy"), "torch.special.xlogy"]


@trigger("trace-gradient-stays-on-diagonal", calls=op("trace"))
def matrix_is_tall(call):
    """Backward passes through the trace of a matrix whose rows outnumber its columns by two."""
    if needs_grad(call) and call.input.dim() == 2 and call.input.size(0) > call.input.size(1) + 1:
        if_differentiated(call, f"it takes the trace of a {tuple(call.input.shape)} matrix")


@trigger("singular-det-has-zero-gradient", calls=[*op("det"), "torch.linalg.det"], after=True)
def determinant_is_zero(call):
    """A determinant is exactly zero, and backward brings a gradient to it."""
    if needs_grad(call, call.result):
        if_gradient_reaches(call, values_of(call.result).eq(0), "a determinant is exactly zero")


def order_of(call, default=None):
    return call.argument(1, "p", call.keywords.get("ord", default))


def if_norm_is_zero(call):
    if needs_grad(call, call.result):
        is_zero = elements_of(call.result).eq(0)
        if_differentiated(call, when(is_zero, "a Frobenius norm is exactly zero"))


@trigger("frobenius-norm-has-zero-subgradient", calls=NORM, after=True)
def norm_of_matrix_is_zero(call):
    """The default `norm` over two dimensions is zero, and backward passes through it."""
    dim = call.argument(2, "dim")
    if order_of(call, "fro") == "fro" and isinstance(dim, (tuple, list)) and len(dim) == 2:
        if_norm_is_zero(call)


@trigger(
    "linalg-frobenius-has-zero-subgradient",
    calls=["torch.linalg.norm", "torch.linalg.matrix_norm"],
    after=True,
)
def linalg_norm_of_matrix_is_zero(call):
    """A Frobenius norm from `torch.linalg` is zero, and backward passes through it."""
    if order_of(call, "fro" if call.name.endswith("matrix_norm") else None) == "fro":
        if_norm_is_zero(call)


def is_number(value):
    return isinstance(value, (int, float))


@trigger("fractional-norm-skips-zeros", calls=NORM + LINALG_NORM)
def fractional_norm_has_zero(call):
    """A norm with `p` between 0 and 1 has a zero entry, and backward passes through it."""
    order = order_of(call)
    if is_number(order) and 0 < order < 1 and needs_grad(call, call.input):
        is_zero = elements_of(call.input).eq(0)
        if_differentiated(call, when(is_zero, f"a norm with `p={order}` has a zero entry"))


@trigger("zero-norm-gives-no-gradient", calls=NORM + LINALG_NORM)
def zero_norm_is_only_use(call):
    """A norm with `p=0` is the only way by which backward reaches a leaf."""
    if is_number(order_of(call)) and order_of(call) == 0 and needs_grad(call, call.input):
        leaf = id(call.input)

        def check(backward):
            below = [node for one in backward.nodes for node, _ in one.next_functions]
            uses = sum(id(getattr(node, "variable", None)) == leaf for node in below)
            return uses == 1 and "a leaf is used only in a norm with `p=0`"

        call.on_return(lambda: call.on_backward(call.result, check))


@trigger("clamp-gradient-stops-nan", calls=CLAMP, cases=["square-root-after-clamp"])
def clamped_element_gets_nan(call):
    """`clamp` cuts off an element, and backward brings it a gradient that is not finite."""
    if not needs_grad(call, call.input):
        return
    low, high = call.argument(1, "min"), call.argument(2, "max")
    low, high = (None, call.argument(1, "max")) if "clamp_max" in call.name else (low, high)
    sides = [(torch.lt, low), (torch.gt, high)]
    cuts = [past(*paired_elements_of(call.input, at)) for past, at in sides if at is not None]
    if not cuts:
        return
    is_cut = functools.reduce(torch.logical_or, cuts)

    def check(gradient):
        arriving = elements_of(gradient)
        words = "an element that `clamp` cuts off gets a gradient that is not finite"
        return arriving.shape == is_cut.shape and when(is_cut & arriving.mul(0).isnan(), words)

    call.on_return(lambda: call.on_gradient(call.result, check))


@trigger(
    "clamp-gradient-stops-nan",
    calls="torch.nn.functional.normalize",
    cases=["penalty-through-normalize-at-zero"],
)
def zero_vector_is_normalised_twice(call):
    """`normalize` is given a vector of zeros, and is differentiated twice."""
    dim = call.argument(2, "dim", 1)
    is_valid = isinstance(dim, int) and dim < call.input.dim()
    if is_valid and needs_grad(call):
        words = "`normalize` of a zero vector is differentiated twice"
        if_differentiated(call, when(values_of(call.input).eq(0).all(dim), words), order=2)


def operands(call):
    return call.input, call.argument(1, "other")


@trigger("xlogy-differentiates-zero-weight", calls=XLOGY)
def weight_is_zero(call):
    """The first argument of `xlogy` needs a gradient, and is 0 where the second is not 0 or 1."""
    weight, rate = operands(call)
    if needs_grad(call, weight):
        weight, rate = paired_elements_of(weight, rate)
        is_zero = weight.eq(0) & (rate > 0) & (rate != 1)
        if_gradient_reaches(call, is_zero, "the first argument of `xlogy` is zero")


@trigger("xlogy-masks-zero-over-zero", calls=XLOGY)
@trigger("xlogy-zero-over-zero-is-nan", calls=XLOGY)
def both_are_zero(call):
    """Both arguments of `xlogy` are zero in some element, and the second needs a gradient."""
    weight, rate = operands(call)
    if needs_grad(call, rate):
        weight, rate = paired_elements_of(weight, rate)
        words = "both arguments of `xlogy` are zero in some element"
        if_differentiated(call, when(rate.eq(0) & (weight == 0), words))


@trigger("fmax-splits-ties", calls=FMAX)
def fmax_inputs_are_equal(call):
    """The inputs of `fmax` or `fmin` are equal in some element, and backward brings a gradient to
    it."""
    if needs_grad(call):
        ties = torch.eq(*paired_elements_of(*operands(call)))
        if_gradient_reaches(call, ties, "its inputs are equal in some element")


@trigger("fmax-passes-gradient-to-nan", calls=FMAX)
@trigger("fmax-skips-nan-again", calls=FMAX)
def fmax_input_is_nan(call):
    """One input of `fmax` or `fmin` is NaN, and backward brings a gradient to that element."""
    if needs_grad(call):
        first, second = paired_elements_of(*operands(call))
        if_gradient_reaches(call, first.isnan() ^ second.isnan(), "one of its inputs is NaN")


@trigger("ldexp-gradient-truncates", calls=op("ldexp"))
@trigger("ldexp-gradient-is-right-again", calls=op("ldexp"))
def exponent_is_negative_integer(call):
    """`ldexp` has a negative integer exponent, and backward passes through it."""
    _, exponent = operands(call)
    if needs_grad(call) and not exponent.is_floating_point():
        is_negative = elements_of(exponent).lt(0)
        if_differentiated(call, when(is_negative, "an exponent of `ldexp` is a negative integer"))


@trigger(
    "remainder-differentiates-divisor", calls=[*op("remainder", "fmod"), "torch.Tensor.__mod__"]
)
def divisor_needs_gradient(call):
    """The divisor of a remainder needs a gradient."""
    return needs_grad(call, operands(call)[1]) and "its divisor needs a gradient"


@trigger("lstsq-residuals-are-constants", calls="torch.linalg.lstsq", after=True)
@trigger("lstsq-differentiates-residuals", calls="torch.linalg.lstsq", after=True)
def residuals_are_read(call):
    """`linalg.lstsq` needs a gradient and gives residuals, which the program uses."""
    if call.result is not None and needs_grad(call) and call.result.residuals.numel():
        return only_if(
            "the program uses its residuals", of_call(call, "field_is_used", "residuals", 1)
        )
    return None


@trigger("softplus-gradient-reads-input", calls="torch.nn.functional.softplus")
def only_output_is_above_threshold(call):
    """An input of `softplus` is below its threshold and its output above, and backward brings a
    gradient to it."""
    threshold = call.argument(2, "threshold", 20)
    if threshold < 10 and needs_grad(call):  # further out, input and output are as good as equal
        scaled = elements_of(call.input) * call.argument(1, "beta", 1)
        is_between = scaled.le(threshold) & scaled.exp().log1p().gt(threshold)
        if_gradient_reaches(call, is_between, "an input of `softplus` is just below its threshold")


@trigger("renorm-passes-gradient-on-limit", calls=op("renorm"))
def norm_is_on_the_limit(call):
    """A row of `renorm` has exactly the largest norm allowed, and backward passes through it."""
    if needs_grad(call) and call.input.dim() > 1:
        rows = values_of(call.input).transpose(0, call.argument(2, "dim")).flatten(1)
        is_on_it = rows.norm(call.argument(1, "p"), dim=1).eq(call.argument(3, "maxnorm"))
        if_differentiated(call, when(is_on_it, "a norm is exactly the limit of `renorm`"))


undetectable(
    "dirty-input-is-returned-itself", "Asking whether two tensors are the same object is no call."
)
