"""The plain tensor that a trigger may compute with.

An op on any other could crash, since subclasses do not see what triggers do, or start a collective.
"""

from __future__ import annotations

from typing import Any

import torch

_NO_DISPATCH = getattr(torch.Tensor, "__torch_dispatch__", None)


class UnreadableError(Exception):
    """Ends a trigger. The run then says that it left out conditions on this kind of tensor."""


def values_of(tensor: Any) -> Any:
    """All of a tensor's values, in its shape, on its device. What is no tensor is passed on."""
    kind = isinstance(tensor, torch.Tensor) and unusual_kind_of(tensor)
    if not kind:
        return tensor
    if _is_distributed(tensor) and all(one.is_replicate() for one in tensor.placements):
        return values_of(tensor._local_tensor)
    raise UnreadableError(kind)


def elements_of(tensor: Any) -> Any:
    """Like `values_of`, for a condition on single elements, which needs neither all nor a shape.

    So this process's shard of a `DTensor` will do, and so will the rows of a jagged tensor.
    """
    if _is_distributed(tensor):
        if all(one.is_replicate() or one.is_shard() for one in tensor.placements):
            return values_of(tensor._local_tensor)
    elif type(tensor).__name__ == "NestedTensor" and tensor._lengths is None:  # it has no holes
        return values_of(tensor._values)
    return values_of(tensor)


def paired_elements_of(first: Any, second: Any) -> tuple[Any, Any]:
    """`elements_of` for two operands that are compared element by element."""
    has_number = not (torch.is_tensor(first) and torch.is_tensor(second))
    is_split_alike = (
        _is_distributed(first)
        and _is_distributed(second)
        and (first.placements, first.shape) == (second.placements, second.shape)
    )
    read = elements_of if has_number or is_split_alike else values_of
    return read(first), read(second)


def unusual_kind_of(tensor: Any) -> str | None:
    """A word for a tensor whose memory does not hold its values in the usual way."""
    if is_wrapper(tensor):
        return f"`{type(tensor).__name__}`"
    if getattr(tensor, "is_nested", False):
        return "nested"
    if tensor.layout != torch.strided:
        return "MKL-DNN" if tensor.is_mkldnn else "sparse"
    if tensor.is_quantized:
        return "quantised"
    if tensor.is_meta:
        return "meta"
    try:
        tensor.data_ptr()
    except RuntimeError:
        return "batched"
    return None


def is_wrapper(tensor: Any) -> bool:
    """Whether its class computes for it, as for a `DTensor`, a jagged or a fake tensor."""
    return getattr(type(tensor), "__torch_dispatch__", None) is not _NO_DISPATCH


def _is_distributed(tensor: Any) -> bool:
    return type(tensor).__name__ == "DTensor"
