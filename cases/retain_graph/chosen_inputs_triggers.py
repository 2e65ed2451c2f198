from typing import Mapping

import torch

from torchmatrix.probe.check.conditions import BACKWARD
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import GRAD


@trigger("grad-takes-any-mapping", calls=GRAD)
def inputs_are_a_mapping(call):
    """`inputs` is a mapping other than a plain dict."""
    inputs = call.given.get("inputs")
    is_other = isinstance(inputs, Mapping) and type(inputs) is not dict
    return is_other and f"`inputs` is of the type `{type(inputs).__name__}`"


@trigger("batched-grad-outputs-single-tensor", calls=GRAD)
def batched_outputs_are_one_tensor(call):
    """With `is_grads_batched=True`, `grad_outputs` is a tensor, with no tuple round it."""
    if call.given.get("is_grads_batched") and torch.is_tensor(call.given.get("grad_outputs")):
        return "`grad_outputs` is a single tensor"
    return None


@trigger("complex-loss-needs-gradient", calls=BACKWARD)
def loss_is_complex(call):
    """Backward starts from a complex loss, and is given no gradient for it."""
    if any(root.is_complex() for root in call.backward.roots):
        is_given = call.given.get("grad_tensors", call.given.get("grad_outputs")) is not None
        return not is_given and "the loss is complex"
    return None
