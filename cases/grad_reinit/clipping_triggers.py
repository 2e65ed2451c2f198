import math
from types import GeneratorType

import torch

from torchmatrix.probe.check.conditions import (
    any_in,
    elements_of,
    is_on_cpu,
    needs_grad,
    parameters_of,
    values_of,
    when,
)
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory

from .trigger_helpers import BY_NORM, BY_VALUE, gradients

UNSCALING = ["torch.cuda.amp.GradScaler.unscale_", "torch.amp.GradScaler.unscale_"]
PRODUCT = ["torch.Tensor.__mul__", "torch.Tensor.mul", "torch.mul"]
LARGEST_EXACT_BFLOAT16_SUM = 256
SCALED = Memory()  # parameters whose step a `GradScaler` skips if a gradient is not finite
READ = Memory()  # for a gradient that the program has read, where it was clipped by value


def nans_in(call):
    return [elements_of(grad).isnan().any() for grad in gradients(call) if not grad.is_sparse]


def is_maximum_norm(call):
    return float(call.given.get("norm_type", 2)) == math.inf


@noting("clip-norm-always-multiplies", calls=UNSCALING)
def note_scaled(call):
    for parameter in parameters_of(call.argument(1, "optimizer")):
        SCALED[parameter] = True


@trigger(
    "clip-norm-checks-non-finite",
    calls=BY_NORM,
    cases=["clip-norm-with-nan", "clip-norm-in-float16"],
)
def norm_is_not_finite(call):
    """The norm of the gradients is NaN, or overflows in float16."""

    def check():
        norm = values_of(call.result)
        is_met = ~norm.isfinite() if norm.dtype == torch.float16 else norm.isnan()
        return when(is_met, "the norm is not finite")

    if "error_if_nonfinite" not in call.given:
        call.on_return(lambda: not call.error and check())


@trigger("clip-norm-checks-non-finite", calls=BY_NORM, cases=["clip-infinity-norm-with-nan"])
def nan_under_maximum_norm(call):
    """With `norm_type=inf`, a gradient other than the first holds a NaN."""
    if is_maximum_norm(call) and len(nans := nans_in(call)) > 1:
        return when(any_in(nans) & ~nans[0], "a gradient other than the first holds a NaN")
    return None


@trigger(
    "clip-norm-always-multiplies",
    calls=BY_NORM,
    cases=["clip-norm-with-nan", "clip-infinity-norm-with-nan"],
)
def nan_spreads(call):
    """A gradient holds a NaN, and no `GradScaler` is there to skip the step."""
    if SCALED and any(parameter in SCALED for parameter in call.listed(0, "parameters")):
        return None
    words = "a gradient holds a NaN"
    if is_maximum_norm(call):
        nans = nans_in(call)
        return nans and when(any_in(nans), words)
    return call.on_return(lambda: not call.error and when(values_of(call.result).isnan(), words))


@trigger("clip-norm-always-multiplies", calls=BY_NORM, cases=["clip-norm-below-limit"])
def gradient_is_expanded(call):
    """A gradient is an expanded tensor, which cannot be written to."""
    for grad in gradients(call):
        is_strided = not grad.is_sparse and not grad.is_contiguous()
        if is_strided and any(n > 1 and not step for n, step in zip(grad.shape, grad.stride())):
            return "a gradient is an expanded tensor"
    return None


@trigger("clip-norm-always-multiplies", calls=BY_NORM, cases=["clip-norm-in-float16"])
@trigger("float16-clipping-on-cpu", calls=BY_NORM)
def float16_on_cpu(call):
    """The gradients are in float16 on the CPU."""
    grads = gradients(call)
    is_half = grads and all(is_on_cpu(grad, torch.float16) for grad in grads)
    return is_half and "the gradients are in float16 on the CPU"


@trigger("bfloat16-norm-sums-in-float32", calls=BY_NORM)
def long_bfloat16_gradient(call):
    """A gradient of more than 256 elements is in bfloat16 on the CPU."""
    for grad in gradients(call):
        if is_on_cpu(grad, torch.bfloat16) and grad.numel() > LARGEST_EXACT_BFLOAT16_SUM:
            return not is_maximum_norm(call) and "a long gradient is in bfloat16 on the CPU"
    return None


@trigger("clip-norm-warns-on-empty-generator", calls=BY_NORM)
def generator_is_empty(call):
    """The parameters come from a generator that yields none."""
    is_generator = isinstance(call.argument(0, "parameters"), GeneratorType)
    return is_generator and not call.listed(0, "parameters") and "its generator yields no parameter"


@trigger("clip-value-needs-a-gradient", calls=BY_VALUE)
def no_gradient_to_clip(call):
    """None of the parameters has a gradient."""
    return not gradients(call) and "none of the parameters has a gradient"


@noting("clip-value-counts-as-in-place", calls="torch.Tensor.grad", after=True)
def note_read(call):
    if call.result is not None and call.grad_enabled and call.result not in READ:
        READ[call.result] = []


@noting("clip-value-counts-as-in-place", calls=BY_VALUE)
def note_clipped(call):
    for grad in gradients(call):
        if grad in READ:
            READ.get(grad).append(call.place)
            READ[grad] = []


@trigger("clip-value-counts-as-in-place", calls=PRODUCT, after=True)
def saved_gradient_is_clipped(call):
    """A gradient is clipped between a product with it and that product's backward."""
    if READ and needs_grad(call, call.result):
        places = next((READ.get(factor) for factor in call.arguments if factor in READ), None)
        if places is not None:
            words = "it changes a gradient that a later backward needs"
            call.on_backward(call.result, lambda _: places and places[0].says(words))
