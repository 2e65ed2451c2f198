import torch

from torchmatrix.probe.check.conditions import (
    elements_of,
    if_differentiated,
    needs_grad,
    paired_elements_of,
    when,
)
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import functional, target_of

KL_DIV = functional("kl_div")
SMOOTH_L1 = functional("smooth_l1_loss")


def has_wider_target(call):
    target = target_of(call)
    return call.input.dtype == torch.float32 and target.dtype == torch.float64


@trigger("mse-backward-promotes", calls=functional("mse_loss"))
@trigger("smooth-l1-backward-promotes", calls=SMOOTH_L1)
def float64_target_is_differentiated(call):
    """The prediction is float32, the target is float64, and backward passes through the loss."""
    if has_wider_target(call):
        if_differentiated(call, "its prediction is float32, and its target float64")


@trigger("l1-loss-promotes", calls=functional("l1_loss"))
def target_is_float64(call):
    """The prediction is float32, and the target is float64."""
    return has_wider_target(call) and "its prediction is float32, and its target float64"


@trigger("smooth-l1-loses-zero-beta-case", calls=SMOOTH_L1)
@trigger("smooth-l1-zero-beta-is-l1-again", calls=SMOOTH_L1)
def perfect_prediction_with_zero_beta(call):
    """`beta` is zero, a prediction equals its target, and backward passes through the loss."""
    if call.argument(5, "beta") == 0 and needs_grad(call):
        is_equal = torch.eq(*paired_elements_of(call.input, target_of(call)))
        words = "`beta` is zero, and a prediction equals its target"
        if_differentiated(call, when(is_equal, words))


@trigger("gaussian-nll-averages-features", calls=functional("gaussian_nll_loss"))
def sample_has_several_features(call):
    """`gaussian_nll_loss` has several features for each sample, and does not sum."""
    has_features = call.input.dim() > 1 and call.input.numel() > len(call.input)
    is_summed = call.given.get("reduction") == "sum"
    return has_features and not is_summed and "it has several features for each sample"


def has_plain_target(call):
    return not call.argument(5, "log_target")


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-masked-logits"])
def masked_class_has_zero_target(call):
    """An input of `kl_div` is `-inf` where its target is zero."""
    if has_plain_target(call) and call.input.shape == target_of(call).shape:
        scores, target = paired_elements_of(call.input, target_of(call))
        return when(scores.isneginf() & target.eq(0), "an input is `-inf` where its target is zero")
    return None


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-negative-target"])
def target_is_negative(call):
    """A target of `kl_div` is negative."""
    if has_plain_target(call):
        return when(elements_of(target_of(call)).lt(0), "a target is negative")
    return None


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-integer-target"])
def target_is_integer(call):
    """The target of `kl_div` holds integers."""
    return not target_of(call).is_floating_point() and "its target holds integers"


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-broadcast-input"])
def input_is_broadcast(call):
    """The input of `kl_div` is broadcast to its target, and backward passes through the loss."""
    if call.input.numel() < target_of(call).numel() and needs_grad(call, call.input):
        if_differentiated(call, "its input is broadcast to its target")
