"""Triggers for the causes in causes/seeding.toml."""

import torch
from torch import distributions

from torchmatrix.probe.check.conditions import (
    elements_of,
    is_on_cpu,
    is_seeded,
    op,
    values_of,
    when,
)
from torchmatrix.probe.check.functions import is_inside
from torchmatrix.probe.check.marks import trigger, undetectable
from torchmatrix.probe.processor import this_processor

HALF = (torch.float16, torch.bfloat16)
DROPOUT = [
    f"torch.nn.functional.{name}"
    for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
]
BERNOULLI = "torch.Tensor.bernoulli_"
LAYERS = ["torch.nn.RNNBase.__call__", "torch.nn.MultiheadAttention.__call__"]
ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
EXPONENTIAL = "torch.Tensor.exponential_"
MULTINOMIAL = op("multinomial")
TRUNC_NORMAL = "torch.nn.init.trunc_normal_"


def is_seeded_on_cpu(call, tensor):
    return is_on_cpu(tensor) and is_seeded(call.keywords.get("generator"))


def could_use_mkl(call, tensor):
    return is_seeded_on_cpu(call, tensor) and torch.backends.mkl.is_available()


def draws_mask(call):
    if call.name == BERNOULLI:
        return not torch.is_tensor(call.argument(1, "p")) and could_use_mkl(call, call.owner)
    is_training = call.argument(2, "training", not call.name.endswith("alpha_dropout"))
    return is_training and 0 < call.argument(1, "p", 0.5) < 1 and could_use_mkl(call, call.input)


def layer_draws_mask(call):
    layer = call.owner
    drops = layer.training and layer.dropout and getattr(layer, "num_layers", 2) > 1
    return drops and could_use_mkl(call, next(layer.parameters(), None))


def is_on_intel():
    return "Intel" in this_processor()


@trigger("cpu-draws-leave-mkl", calls=[*DROPOUT, BERNOULLI], cases=["seeded-dropout-mask"])
def seeded_mask(call):
    """Dropout or `bernoulli_` draws on the CPU from a generator that the program has seeded."""
    return draws_mask(call) and "it draws a mask on the CPU from a seeded generator"


@trigger("cpu-draws-leave-mkl", calls=DROPOUT[0], cases=["seeded-dropout-of-transposed"])
@trigger("dropout-uses-mkl-on-any-cpu", calls=DROPOUT[0], cases=["seeded-dropout-of-transposed"])
def seeded_mask_out_of_order(call):
    """Dropout draws from a seeded generator, for a tensor that is not contiguous."""
    if draws_mask(call) and not call.input.is_contiguous():
        return "it draws a mask for a transposed tensor on the CPU from a seeded generator"
    return None


@trigger("cpu-draws-leave-mkl", calls=LAYERS, cases=["seeded-dropout-inside-layers"])
def seeded_mask_in_layer(call):
    """An RNN or an attention trains with dropout on the CPU, in a program that has set a seed."""
    return layer_draws_mask(call) and "it draws a dropout mask on the CPU from a seeded generator"


@trigger("cpu-draws-leave-mkl", calls=ATTENTION, cases=["seeded-dropout-inside-layers"])
def seeded_mask_in_attention(call):
    """`scaled_dot_product_attention` has dropout on the CPU, in a program that has set a seed."""
    drops = 0 < call.argument(4, "dropout_p", 0) < 1 and not call.is_torchs
    is_drawn = drops and could_use_mkl(call, call.argument(0, "query"))
    return is_drawn and "it draws a dropout mask on the CPU from a seeded generator"


@trigger("dropout-uses-mkl-on-any-cpu", calls=[*DROPOUT, BERNOULLI], cases=["seeded-dropout-mask"])
def seeded_mask_off_intel(call):
    """Dropout or `bernoulli_` draws from a seeded generator, on a CPU that is not Intel's."""
    return not is_on_intel() and seeded_mask(call)


@trigger("dropout-uses-mkl-on-any-cpu", calls=LAYERS, cases=["seeded-dropout-inside-layers"])
def seeded_mask_in_layer_off_intel(call):
    """An RNN or an attention trains with seeded dropout, on a CPU that is not Intel's."""
    return not is_on_intel() and seeded_mask_in_layer(call)


def draws_exponential(call):
    return could_use_mkl(call, call.owner) and "it draws on the CPU from a seeded generator"


def is_in_gumbel_softmax():
    return is_inside("torch.nn.functional", "gumbel_softmax")


@trigger("exponential-draws-through-mkl", calls=EXPONENTIAL, cases=["seeded-exponential"])
@trigger("cpu-draws-leave-mkl", calls=EXPONENTIAL, cases=["seeded-exponential"])
def seeded_exponential(call):
    """`exponential_` draws on the CPU from a generator that the program has seeded."""
    return not is_in_gumbel_softmax() and draws_exponential(call)


@trigger("exponential-draws-through-mkl", calls=EXPONENTIAL, cases=["seeded-gumbel-softmax"])
@trigger("cpu-draws-leave-mkl", calls=EXPONENTIAL, cases=["seeded-gumbel-softmax"])
def seeded_gumbel_noise(call):
    """`gumbel_softmax` draws on the CPU from a generator that the program has seeded."""
    return is_in_gumbel_softmax() and draws_exponential(call)


@trigger("exponential-draws-through-mkl", calls=MULTINOMIAL, cases=["seeded-multinomial"])
@trigger("cpu-draws-leave-mkl", calls=MULTINOMIAL, cases=["seeded-multinomial"])
def seeded_without_replacement(call):
    """`multinomial` draws without replacement on the CPU, from a seeded generator."""
    if not call.argument(2, "replacement") and could_use_mkl(call, call.input):
        return "it samples on the CPU from a seeded generator"
    return None


@trigger("single-sample-uses-exponential-noise", calls=MULTINOMIAL)
@trigger("cpu-draws-leave-mkl", calls=MULTINOMIAL, cases=["seeded-categorical"])
def seeded_single_sample(call):
    """`Categorical` or `multinomial` draws one sample with replacement on the CPU, from a seeded
    generator."""
    is_single = call.argument(1, "num_samples") == 1 and call.argument(2, "replacement")
    if is_single and is_seeded_on_cpu(call, call.input):
        return "it samples on the CPU from a seeded generator"
    return None


def if_drawn_on_cpu(call, words):
    """Only the result shows the device, since a trigger does not see `set_default_device`."""

    def check():
        if call.error:
            is_like = call.name.endswith(("_", "_like"))
            device = call.keywords.get("device") or (call.input.device if is_like else "cpu")
            return str(device) == "cpu" and words
        return is_on_cpu(call.result) and words

    if is_seeded(call.keywords.get("generator")):
        call.on_return(check)


@trigger(
    "large-ranges-draw-64-bits",
    calls=["torch.randint", "torch.randint_like", "torch.Tensor.random_"],
)
def seeded_large_range(call):
    """Seeded integers are drawn on the CPU from a range of 2^28 to 2^32 numbers."""
    bounds = [value for value in call.arguments if hasattr(value, "__index__")]
    bounds = [int(value) for value in bounds if not torch.is_tensor(value)]
    high = call.keywords.get("high", call.keywords.get("to"))
    high = bounds.pop() if high is None and bounds else high
    low = call.keywords.get("low", bounds[0] if bounds else 0)
    if high is not None and not torch.is_tensor(high) and 2**28 <= high - low < 2**32:
        if_drawn_on_cpu(call, f"it draws seeded integers below {high}")


@trigger("von-mises-samples-in-float64", calls="torch.distributions.VonMises.sample")
def seeded_von_mises(call):
    """A `VonMises` that is not float64 is sampled from a seeded generator."""
    is_met = call.owner.loc.dtype != torch.float64 and is_seeded()
    return is_met and "it samples from a seeded generator"


@trigger("trunc-normal-resamples", calls=TRUNC_NORMAL, cases=["seeded-trunc-normal"])
def seeded_trunc_normal(call):
    """`trunc_normal_` draws from a generator that the program has seeded."""
    is_drawn = call.argument(0, "tensor").device.type != "meta"
    is_met = is_drawn and is_seeded(call.given.get("generator")) and not is_half_and_narrow(call)
    return is_met and "it draws from a seeded generator"


def is_half_and_narrow(call):
    given = call.given
    width = given.get("b", 2.0) - given.get("a", -2.0)
    return given["tensor"].dtype in HALF and width > 12 * given.get("std", 1.0)


@trigger("trunc-normal-resamples", calls=TRUNC_NORMAL, cases=["trunc-normal-in-bfloat16"])
def half_precision_with_far_bounds(call):
    """`trunc_normal_` fills a half-precision tensor, with bounds many deviations from the mean."""
    return is_half_and_narrow(call) and "it fills a half-precision tensor, with distant bounds"


def draws_in_half_precision(call):
    default = call.input.dtype if call.name.endswith(("_", "_like")) else torch.get_default_dtype()
    dtype = call.keywords.get("dtype") or default
    return dtype in HALF and if_drawn_on_cpu(call, f"it draws seeded {dtype} on the CPU")


@trigger(
    "half-precision-draws-in-float32",
    calls=["torch.rand", "torch.rand_like", "torch.Tensor.uniform_"],
    cases=["seeded-uniform-in-half-precision"],
)
def seeded_uniform_in_half_precision(call):
    """Seeded uniform numbers are drawn on the CPU in float16 or bfloat16."""
    return draws_in_half_precision(call)


@trigger(
    "half-precision-draws-in-float32",
    calls=["torch.randn", "torch.randn_like", "torch.Tensor.normal_"],
    cases=["seeded-normal-in-half-precision"],
)
def seeded_normal_in_half_precision(call):
    """Seeded normal numbers are drawn on the CPU in float16 or bfloat16."""
    return draws_in_half_precision(call)


@trigger("conv-reset-ignores-layout", calls=[f"torch.nn.Conv{n}d.reset_parameters" for n in (2, 3)])
def channels_last_weight_is_reset(call):
    """A convolution whose weight is channels-last is reset from a seeded generator."""
    weight = call.owner.weight
    is_built = type(weight) is torch.nn.Parameter  # a lazy layer's weight has no layout yet
    is_met = is_built and not weight.is_contiguous() and is_seeded()
    return is_met and "it resets a channels-last weight from a seeded generator"


@trigger(
    "old-initialisers-future-warning",
    calls=[
        f"torch.nn.init.{name}"
        for name in (
            *("uniform", "normal", "constant", "eye", "dirac", "orthogonal", "sparse"),
            *("xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"),
        )
    ],
)
def initialiser_lacks_underscore(call):
    """An initialiser is called by its name without the underscore."""
    return f"it calls `{call.name}`"


undetectable(
    "distributions-have-mode",
    "Setting an attribute calls nothing of torch's. Search for `.mode =` on a distribution.",
)


@trigger("normal-checks-std", calls="torch.normal")
def deviation_is_negative(call):
    """A standard deviation of `torch.normal` is negative or NaN."""
    std = call.argument(1, "std")
    is_real = torch.is_tensor(std) and not std.is_complex()
    return is_real and when(~elements_of(std).ge(0), "a standard deviation is negative or NaN")


@trigger("covariance-must-be-symmetric", calls="torch.distributions.MultivariateNormal")
def covariance_is_asymmetric(call):
    """A `MultivariateNormal` that validates its arguments gets a matrix that is not symmetric."""
    given = call.given
    validates = given.get("validate_args")
    if not (distributions.Distribution._validate_args if validates is None else validates):
        return None
    for name in ("covariance_matrix", "precision_matrix"):
        matrix = values_of(given.get(name))
        if torch.is_tensor(matrix) and matrix.shape[-2:-1] == matrix.shape[-1:] != ():
            is_mirrored = torch.isclose(matrix, matrix.transpose(-1, -2), atol=1e-6)
            return when(~is_mirrored, f"its `{name}` is not symmetric")
    return None


@trigger("dirichlet-uses-xlogy", calls="torch.distributions.Dirichlet.log_prob")
def edge_has_unit_concentration(call):
    """A `Beta` or a `Dirichlet` scores a value on its edge, where the concentration is 1."""
    value, concentration = call.argument(1, "value"), call.owner.concentration
    if torch.is_tensor(value) and value.shape[-1:] == concentration.shape[-1:]:
        is_met = values_of(value).eq(0) & values_of(concentration).eq(1)
        return when(is_met, "it scores a value on the edge, where the concentration is 1")
    return None
