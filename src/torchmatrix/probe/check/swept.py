"""The sweep's rules as listeners. Like a trigger, a rule reads no tensor's value."""

from __future__ import annotations

import ast
import functools
import math
from typing import Any, Callable, Mapping

import torch

from torchmatrix.probe.check import conditions as ask
from torchmatrix.probe.check.marks import SWEPT, Listener
from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.sweep import conditions as tests
from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.conditions import Condition, Rule, Slot

_ABSENT = object()
_WITHOUT_VALUES: dict[str, Callable[[Any, Any], bool]] = {
    tests.TENSOR: lambda tensor, _: True,
    tests.NEEDS_GRAD: lambda tensor, _: tensor.requires_grad,
    tests.DTYPE: lambda tensor, name: tensor.dtype is getattr(torch, name),
    tests.EMPTY: lambda tensor, _: not tensor.numel(),
    tests.SHAPE: lambda tensor, shape: str(list(tensor.shape)) == shape,
    tests.DIMENSIONS: lambda tensor, count: tensor.dim() == int(count),
    tests.AT_LEAST: lambda tensor, count: tensor.numel() >= int(count),
}
_OF_VALUES = (tests.HOLDS, tests.HOLDS_ONLY, tests.NEGATIVE, tests.EQUALS)


def swept_listeners(rules: Mapping[str, Rule]) -> list[Listener]:
    """Each answers with its rule's key."""
    return [
        Listener(SWEPT, rule["calls"], _Asker(key, rule).is_met, rule["question"] != words.OUTPUT)
        for key, rule in rules.items()
    ]


class _Asker:
    """Asks one rule about a call, the cheap conditions first."""

    def __init__(self, key: str, rule: Rule) -> None:
        self._key, self._question = key, rule["question"]
        self._cheap = [one for one in rule["conditions"] if one["test"] not in _OF_VALUES]
        self._of_values = [one for one in rule["conditions"] if one["test"] in _OF_VALUES]

    def is_met(self, call: Call) -> Any:
        question, key = self._question, self._key
        if not all(_holds(call, condition) for condition in self._cheap):
            return None
        tensors = list(ask.tensors_in([call.arguments, call.keywords]))
        if question == words.TRAJECTORY:
            tensors = [] if call.error else list(ask.parameters_of(call.owner))
        if not all(map(ask.is_on_cpu, tensors)):  # only the CPU's kernels were measured
            return None
        output = next(iter(ask.tensors_in(call.result)), None)
        if question in words.ABOUT_BACKWARD and (
            output is None or not ask.needs_grad(call, output)
        ):
            return None
        masks = [_mask(call, condition) for condition in self._of_values]
        if any(mask is None for mask in masks):
            return None
        mask = functools.reduce(_both, masks) if masks else None
        said: Any = key if mask is None else ask.when(mask, key)
        if question == words.GRADIENT and mask is not None and output is call.result:
            ask.if_gradient_reaches(call, mask, key)
        elif question in (words.GRADIENT, words.SECOND_DERIVATIVE):
            ask.if_differentiated(call, said, order=1 if question == words.GRADIENT else 2)
        elif question == words.SECOND_BACKWARD:
            ask.if_freed_by_earlier_backward(call, said)
        elif question in (words.INPUT_EDITED, words.OUTPUT_EDITED):
            first = next((tensor for tensor in tensors if tensor.requires_grad), None)
            edited = first if question == words.INPUT_EDITED else output
            ask.if_edited_before_backward(call, edited, said)
        else:
            return said
        return None


def _value_in(call: Call, slot: Slot) -> Any:
    if slot["of_owner"]:
        return getattr(call.owner, slot["name"], _ABSENT)
    if slot["position"] is None:
        return call.keywords.get(slot["name"], _ABSENT)
    return call.argument(slot["position"], slot["name"], _ABSENT)


def _tensor_in(call: Call, slot: Slot) -> Any:
    return next(iter(ask.tensors_in(_value_in(call, slot))), None)


def _holds(call: Call, condition: Condition) -> bool:
    test, wanted = condition["test"], condition["value"]
    if test in _WITHOUT_VALUES:
        tensor = _tensor_in(call, condition["slots"][0])
        return tensor is not None and _WITHOUT_VALUES[test](tensor, wanted)
    value = _value_in(call, condition["slots"][0])
    if test == tests.GIVEN:
        return value is not _ABSENT and value is not None
    if any(True for _ in ask.tensors_in(value)):
        return False
    return bool(value == _literal(wanted) or (isinstance(value, float) and repr(value) == wanted))


@functools.lru_cache(maxsize=None)
def _literal(source: str) -> Any:
    try:
        return ast.literal_eval(source)
    except ValueError:
        return getattr(torch, source.replace("torch.", ""), object())


def _mask(call: Call, condition: Condition) -> Any:
    test, slots = condition["test"], condition["slots"]
    tensor = _tensor_in(call, slots[0])
    if tensor is None or tensor.is_complex():
        return None
    if test == tests.EQUALS:
        other = _value_in(call, slots[1])
        is_comparable = isinstance(other, (int, float, torch.Tensor)) and _fit(tensor, other)
        return torch.eq(*ask.paired_elements_of(tensor, other)) if is_comparable else None
    elements = ask.elements_of(tensor)
    if test == tests.NEGATIVE:
        return elements.lt(0)
    value = float(condition["value"])
    mask = elements.isnan() if math.isnan(value) else elements.eq(value)
    return mask if test == tests.HOLDS else mask.all() if tensor.numel() else None


def _both(one: Any, other: Any) -> Any:
    """In the same element, where the shapes allow that."""
    return one & other if _fit(one, other) else one.any() & other.any()


def _fit(one: Any, other: Any) -> bool:
    sizes = zip(reversed(one.shape), reversed(getattr(other, "shape", ())))
    return all(a == b or 1 in (a, b) for a, b in sizes)
