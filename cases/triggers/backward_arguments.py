"""What is passed to `backward()` and `autograd.grad`."""

from types import SimpleNamespace
from typing import Iterator, Mapping

import torch

from torchmatrix.probe.check.conditions import BACKWARD, any_in, tensors_in, values_of, when
from torchmatrix.probe.check.marks import noting, trigger

INTO_GRAD, GRAD = BACKWARD
COMPILED = SimpleNamespace(place=None, first_retained=None)  # of the last `torch.compile`


@trigger("materialized-zeros-follow-create-graph", calls=GRAD, after=True)
def zeros_are_materialized(call):
    """With `materialize_grads=True` and no `create_graph`, a gradient is all zeros."""
    is_asked = call.given.get("materialize_grads") and not call.backward.creates_graph
    zeros = is_asked and [values_of(grad).eq(0).all() for grad in tensors_in(call.result)]
    return zeros and when(any_in(zeros), "it makes zeros for an input that is not used")


@trigger("grad-refuses-empty-inputs", calls=GRAD)
def inputs_are_empty(call):
    """`autograd.grad` is given no inputs."""
    inputs = call.given.get("inputs")
    return isinstance(inputs, (list, tuple)) and not inputs and "its list of inputs is empty"


@trigger("backward-inputs-takes-generator", calls=INTO_GRAD)
def inputs_are_a_generator(call):
    """`inputs` is a generator."""
    return isinstance(call.given.get("inputs"), Iterator) and "`inputs` is a generator"


@trigger("backward-inputs-takes-one-tensor", calls=INTO_GRAD)
def inputs_are_one_tensor(call):
    """`inputs` is a tensor, with no list round it."""
    return torch.is_tensor(call.given.get("inputs")) and "`inputs` is a single tensor"


@trigger("backward-inputs-accepts-non-leaves", calls=INTO_GRAD)
def input_is_no_leaf(call):
    """`inputs` holds a tensor that is no leaf."""
    return not all(t.is_leaf for t in call.backward.inputs) and "one of its `inputs` is no leaf"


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


@trigger("backward-create-graph-warns", calls=INTO_GRAD)
def backward_creates_graph(call):
    """`backward()` is called with `create_graph=True`."""
    return call.backward.creates_graph and "`backward()` is called with `create_graph=True`"


# `check` runs compiled code uncompiled, so no node shows which part of a graph was compiled.
@noting("compiled-backward-donates-buffers", calls="torch.compile")
@noting("compiled-gradient-requires-grad", calls="torch.compile")
def note_compiling(call):
    if not call.keywords.get("disable"):
        COMPILED.place, COMPILED.first_retained = call.place, None


@trigger("compiled-backward-donates-buffers", calls=BACKWARD)
def compiled_graph_is_retained_later(call):
    """After `torch.compile`, a backward retains its graph, and the first one did not."""
    if COMPILED.place is None or call.is_in_backward:
        return None
    if COMPILED.first_retained is None:
        COMPILED.first_retained = call.backward.retains_graph
    if call.backward.retains_graph and not COMPILED.first_retained:
        return f"it retains its graph, and the first backward since {compiled_at()} did not"
    return None


@trigger("compiled-gradient-requires-grad", calls=BACKWARD)
def compiled_function_creates_graph(call):
    """After `torch.compile`, a backward has `create_graph=True`."""
    if COMPILED.place and call.backward.creates_graph:
        return f"it has `create_graph=True`, and may pass through {compiled_at()}"
    return None


def compiled_at():
    return f"the `torch.compile` at {COMPILED.place.at or COMPILED.place.library}"
