from torchmatrix.probe.check.conditions import (
    elements_of,
    if_differentiated,
    needs_grad,
    op,
    values_of,
    when,
)
from torchmatrix.probe.check.marks import trigger

MOST_ROWS_OF_PLAIN_CDIST = 25  # with more, it multiplies matrices


@trigger("cdist-backward-takes-any-strides", calls="torch.cdist")
def cdist_of_strided_input(call):
    """Backward passes through `cdist` of an input that is not contiguous."""
    points = [call.argument(0, "x1"), call.argument(1, "x2")]
    if needs_grad(call) and not all(side.is_contiguous() for side in points):
        rows = max(side.shape[-2] for side in points)
        if rows <= MOST_ROWS_OF_PLAIN_CDIST or call.argument(2, "p", 2) != 2:
            if_differentiated(call, "an input of `cdist` is not contiguous")


@trigger("prod-second-derivative-at-zeros", calls=op("prod"), after=True)
def several_zero_factors(call):
    """A product with two zero factors or more is differentiated with `create_graph=True`."""
    if needs_grad(call, call.result):
        dim, zeros = call.argument(1, "dim"), values_of(call.input).eq(0)
        words = "a product with two zeros is differentiated with `create_graph=True`"
        answer = when((zeros.sum() if dim is None else zeros.sum(dim)).gt(1), words)
        call.on_backward(call.result, lambda backward: backward.creates_graph and answer)


@trigger(
    "zero-distance-second-derivative-is-nan",
    calls=[*op("norm", "dist"), "torch.linalg.norm", "torch.linalg.vector_norm"],
    after=True,
)
def zero_norm_twice(call):
    """A Euclidean norm or distance is zero, and is differentiated twice."""
    order = call.argument(2 if call.name.endswith("dist") else 1, "p", call.keywords.get("ord"))
    if needs_grad(call, call.result) and order in (None, 2, "fro"):
        is_zero = elements_of(call.result).eq(0)
        if_differentiated(call, when(is_zero, "a norm of zero is differentiated twice"), order=2)
