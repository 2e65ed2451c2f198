"""Which kernels an optimiser's step takes."""

from __future__ import annotations

from typing import Any


def steps_with_foreach(group: dict[str, Any]) -> bool:
    """`foreach=None` leaves the choice to torch, which takes it for tensors on CUDA."""
    if group.get("foreach", False) is not None:
        return bool(group.get("foreach"))
    is_left_to_torch = not (group.get("fused") or group.get("differentiable"))
    return is_left_to_torch and all(parameter.is_cuda for parameter in group["params"])
