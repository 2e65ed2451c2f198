from torchmatrix.probe.check.conditions import elements_of, when
from torchmatrix.probe.check.marks import trigger

from ..grad_reinit.trigger_helpers import BY_VALUE, gradients
from .trigger_helpers import INTO_GRAD


@trigger("backward-create-graph-warns", calls=INTO_GRAD)
def backward_creates_graph(call):
    """`backward()` is called with `create_graph=True`."""
    return call.backward.creates_graph and "`backward()` is called with `create_graph=True`"


@trigger("clip-value-joins-graph", calls=BY_VALUE)
@trigger("clip-value-leaves-graph", calls=BY_VALUE)
def clipped_gradient_is_differentiated(call):
    """A gradient that has a graph is clipped, and then differentiated."""
    limit, words = call.given["clip_value"], "a gradient that it clips is then differentiated"
    for grad in gradients(call):
        if grad.requires_grad:
            answer = when(elements_of(grad).abs().gt(limit), words)
            call.on_backward(grad, lambda _, answer=answer: answer)
