"""How two values differ, beyond what rounding does to one call with equal inputs."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from torchmatrix.probe.intercept.tensors import plain

# As a share of the largest number in the tensor.
_ROUNDING = {torch.float64: 1e-8, torch.complex128: 1e-8, torch.float16: 2e-2, torch.bfloat16: 8e-2}
_USUAL_ROUNDING = 2e-4
_STEPS_OF_PRECISION = 4
_MOST_SHOWN = 6
_FEWEST_TO_JUDGE = 16


class Mismatch(NamedTuple):
    """Where two values differ most, and what each holds there."""

    aspect: str  # value, shape, dtype, or presence: one of them is None
    old: str
    new: str
    element: int = 0  # in the flattened tensor
    size: float = math.inf  # of the difference, against the scale of the values


def rounding_of(dtype: Any) -> float:
    return _ROUNDING.get(dtype, _USUAL_ROUNDING)


def mismatch(
    old: Any, new: Any, *, rounding: float = 0.0, scale: float = 0.0, was: Any = None
) -> Mismatch | None:
    """Compare two plain values or dense tensors.

    `rounding` and `scale` are the least to assume. If both were made by editing `was`, rounding is
    judged against the size of that edit: a step of 1e-4 must not hide in a weight of 1.
    """
    if (old is None) != (new is None):
        return Mismatch("presence", show(old), show(new))
    if not (torch.is_tensor(old) and torch.is_tensor(new)):
        return _plain_mismatch(*(v.tolist() if torch.is_tensor(v) else v for v in (old, new)))
    for aspect in ("shape", "dtype"):
        if getattr(old, aspect) != getattr(new, aspect):
            return Mismatch(aspect, str(getattr(old, aspect)), str(getattr(new, aspect)))
    if not old.numel():
        return None
    one, other = _numbers(old), _numbers(new)
    is_same = (one == other) | (one.isnan() & other.isnan())
    gaps = (one - other).abs().nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)
    largest, allowed = max(_largest(one), _largest(other), scale), 0.0
    if old.is_floating_point() or old.is_complex():
        allowed = max(rounding, rounding_of(old.dtype)) * largest
        if was is not None and was.shape == old.shape:
            step = max(_largest(one - _numbers(was)), _largest(other - _numbers(was)))
            precision = _STEPS_OF_PRECISION * torch.finfo(_real(old).dtype).eps * largest
            allowed = min(allowed, 50 * allowed * step / (largest or 1) + precision)
    index = int(gaps.argmax())
    if gaps[index] <= allowed:
        return None
    size = float(gaps[index]) / (largest or 1)
    index //= 2 if old.is_complex() else 1
    return Mismatch("value", *_shown_at(old, new, index), index, size)


def is_zeros(value: Any) -> bool:
    return torch.is_tensor(value) and not _numbers(value).ne(0).any()


def largest_of(value: Any) -> float:
    return _largest(_numbers(value)) if torch.is_tensor(value) else 0.0


def show(value: Any) -> str:
    if is_zeros(value) and value.numel() > 1:
        return "zeros"
    if torch.is_tensor(value):
        numbers = [show(number) for number in value.reshape(-1)[: _MOST_SHOWN + 1].tolist()]
        if len(numbers) > _MOST_SHOWN:
            numbers[-1] = "..."
        return numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]"
    return repr(float(f"{value:.6g}")) if isinstance(value, float) else repr(value)[:200]


def _plain_mismatch(old: Any, new: Any) -> Mismatch | None:
    if isinstance(old, (int, float)) and isinstance(new, (int, float)):
        if math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-15) or (
            math.isnan(old) and math.isnan(new)
        ):
            return None
    elif old == new:
        return None
    return Mismatch("value", show(old), show(new))


def _shown_at(old: Any, new: Any, index: int) -> tuple[str, str]:
    if old.numel() <= _MOST_SHOWN:
        return show(old), show(new)
    one, other = (show(tensor.reshape(-1)[index].item()) for tensor in (old, new))
    return f"{one} at element {index}", other


def _real(tensor: Any) -> Any:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _numbers(tensor: Any) -> Any:
    return _real(tensor).reshape(-1).double()


def _largest(numbers: Any) -> float:
    return float(numbers.nan_to_num(0, 0, 0).abs().max()) if numbers.numel() else 0.0


def is_one_distribution(old: Any, new: Any) -> bool:
    """Whether the means and spreads of two draws are as close as chance would leave them."""
    if not (torch.is_tensor(old) and torch.is_tensor(new)) or old.numel() < _FEWEST_TO_JUDGE:
        return True
    one, other = _numbers(old), _numbers(plain(new))
    chance = 8 * max(float(one.std()), float(other.std())) / math.sqrt(one.numel())
    # Heavy tails, as after dropout, make the spread itself unsteady.
    return bool(
        abs(one.mean() - other.mean()) <= chance and abs(one.std() - other.std()) <= 3 * chance
    )
