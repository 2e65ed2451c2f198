"""Whether a change in a gradient would get past the last few ops before a tensor.

Most ties come from a mask, from dropout or from a square at zero, and those block the gradient
anyway. Calling a node by hand runs no hook, frees nothing and touches no `.grad`.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

import torch

from torchmatrix.probe.check.flags import any_in
from torchmatrix.probe.check.nodes import op_of

# Built-in ops whose backward is cheap. The first kind loses no element of a gradient.
_PASSING = {
    *("Add", "Sub", "Rsub", "Neg", "Sum", "Mean", "Clone", "View", "UnsafeView", "ReshapeAlias"),
    *("Squeeze", "Unsqueeze", "Expand", "Alias", "T", "Transpose", "Permute", "Select", "Slice"),
}
_CHEAP = _PASSING | {
    *("Mul", "Div", "Pow", "Abs", "Exp", "Relu", "Threshold", "Hardtanh", "Sigmoid", "Tanh"),
    *("Softmax", "Sign", "Round", "Floor", "Clamp", "ClampMin", "ClampMax", "MaskedFill", "Where"),
    *("SWhere", "Tril", "Triu", "Cat", "Stack", "ConstantPadNd", "Flip", "NativeDropout"),
    "FusedDropout",
}
_MOST_NODES = 24

_Edge = Any  # a node, or a leaf itself, and the number of its output


def unless_blocked(ties: Any, first: Any, second: Any) -> Any:
    """The mask, or all false if moving its gradient from one side to the other changes nothing.

    It reads what the ops have saved, so do not ask it where saved-tensor hooks may be in use.
    """
    sides = [(side, sign) for side, sign in [(first, 1), (second, -1)] if torch.is_tensor(side)]
    if any(type(side) not in (torch.Tensor, torch.nn.Parameter) for side, _ in sides):
        return ties
    sides = [(side, sign) for side, sign in sides if side.requires_grad]
    edges = [(side if side.is_leaf else side.grad_fn, side.output_nr) for side, _ in sides]
    if _has_open_path(edges):
        return ties
    # The values differ, so that they do not cancel by chance.
    moved = torch.linspace(1, 2, ties.numel(), dtype=torch.float32, device=ties.device)
    moved = moved.view(ties.shape) * ties
    shares = [moved.to(side.dtype) * sign for side, sign in sides]
    totals: dict[Any, Any] = {}
    try:
        for key, gradient in _follow(list(zip(edges, shares)), _gradients_from):
            totals[key] = totals[key] + gradient if key in totals else gradient
    except (RuntimeError, IndexError):  # what an op saved was edited, or it has broadcast
        return ties
    # A blocked gradient that meets an infinite slope becomes NaN, which is not above 0.
    arriving = [total.abs().gt(0) for total in totals.values()]
    return ties & (any_in(arriving).to(ties.device) if arriving else False)


def _has_open_path(edges: list[_Edge]) -> bool:
    """Whether the gradient gets somewhere whole, with no other to cancel it. It needs no values."""
    ends = _follow(
        [(edge, True) for edge in edges],
        lambda node, is_open: [is_open and op_of(node) in _PASSING] * len(node.next_functions),
    )
    arrivals = Counter(key for key, _ in ends)
    return any(is_open and arrivals[key] == 1 for key, is_open in ends)


def _gradients_from(node: Any, gradient: Any) -> Any:
    gradients = node(gradient)
    return gradients if isinstance(gradients, tuple) else [gradients]


def _follow(pending: list[tuple[_Edge, Any]], step: Callable[[Any, Any], Any]) -> list[Any]:
    """Carry values back through cheap ops. Each comes out with a key for where it ended."""
    ends = []
    for number, ((node, output), value) in enumerate(pending):
        if number >= _MOST_NODES or op_of(node) not in _CHEAP:
            ends.append(((id(node), output), value))
            continue
        for (earlier, its_output), passed in zip(node.next_functions, step(node, value)):
            if earlier is not None and passed is not None:
                source = earlier.variable if op_of(earlier) == "AccumulateGrad" else earlier
                pending.append(((source, its_output), passed))
    return ends
