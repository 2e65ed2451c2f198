"""A backward pass that is about to run."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Callable, Iterator

from torch import Tensor

_HOLDERS = (list, tuple, dict)


class Backward:
    """One call of `backward()` or `autograd.grad()`."""

    def __init__(self, given: dict[str, Any], is_grad: bool) -> None:
        self.is_grad = is_grad  # it returns the gradients, and leaves `.grad` alone
        self.roots = list(tensors_in(given.get("outputs" if is_grad else "tensors")))
        self.inputs = list(tensors_in(given.get("inputs")))
        self.creates_graph = bool(given.get("create_graph"))
        retains = given.get("retain_graph")
        self.retains_graph = self.creates_graph if retains is None else bool(retains)

    @functools.cached_property
    def graph(self) -> list[Any]:
        """Every node below the roots."""
        nodes = list({root.grad_fn: None for root in self.roots if root.grad_fn is not None})
        seen = {None, *nodes}
        for node in nodes:
            for following, _ in node.next_functions:
                if following not in seen:
                    seen.add(following)
                    nodes.append(following)
        return nodes

    @functools.cached_property
    def nodes(self) -> list[Any]:
        """The nodes that it runs: with `inputs`, only those that lead to one."""
        if not self.inputs:
            return self.graph
        above = defaultdict(list)
        for node in self.graph:
            for following, _ in node.next_functions:
                above[following].append(node)
        wanted = set(map(id, self.inputs))
        pending = [tensor.grad_fn for tensor in self.inputs if tensor.grad_fn is not None]
        pending += [n for n in self.graph if _is_leafs(n) and id(n.variable) in wanted]
        needed = set() if self.is_grad else set(filter(_is_leafs, pending))
        while pending:
            fresh = set(above[pending.pop()]) - needed
            needed |= fresh
            pending += fresh
        return [node for node in self.graph if node in needed]

    @functools.cached_property
    def leaves(self) -> list[Any]:
        """The leaves whose `.grad` it adds to."""
        return [node.variable for node in self.nodes if _is_leafs(node)]


@dataclass
class Gated:
    """A check for backward that asks only `gate()`. While all are shut, no graph is walked."""

    gate: Callable[[], Any]
    answer: Any

    def __call__(self, _: Backward) -> Any:
        return self.gate() and self.answer


def tensors_in(value: Any) -> Iterator[Any]:
    """The tensors in lists, tuples and dicts. Reading any other iterable could use it up."""
    if isinstance(value, _HOLDERS):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, Tensor):
                yield item
            elif isinstance(item, _HOLDERS):
                yield from tensors_in(item)
    elif isinstance(value, Tensor):
        yield value


def _is_leafs(node: Any) -> bool:
    return type(node).__name__ == "AccumulateGrad"
