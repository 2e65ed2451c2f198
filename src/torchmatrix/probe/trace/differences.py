"""How two values differ, beyond what rounding does to one call with equal inputs."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from torchmatrix.probe.intercept.tensors import plain

# As a share of an element's own size.
_ROUNDING = {torch.float64: 1e-8, torch.complex128: 1e-8, torch.float16: 2e-2, torch.bfloat16: 8e-2}
_USUAL_ROUNDING = 2e-4
_STEPS_OF_PRECISION = 4
_ROUNDINGS_OF_A_STEP = 50
_MOST_SHOWN = 6
_FEWEST_TO_JUDGE = 16


class Mismatch(NamedTuple):
    """Where two values differ most, and what each holds there."""

    aspect: str  # value, shape, dtype, or presence: one of them is None
    old: str
    new: str
    element: int = 0  # in the flattened tensor
    size: float = math.inf  # of the difference, against the scale of that element


def rounding_of(dtype: Any) -> float:
    return _ROUNDING.get(dtype, _USUAL_ROUNDING)


def mismatch(
    old: Any,
    new: Any,
    *,
    rounding: float = 0.0,
    scale: float = 0.0,
    was: Any = None,
    leeway: Any = None,
) -> Mismatch | None:
    """Compare two plain values or dense tensors, each element on its own scale.

    `rounding` is the least to assume. A tensor that is all rounding beside `scale` counts as zeros.
    If both were made by editing `was`, rounding is judged against the size of that edit: a step of
    1e-4 must not hide in a weight of 1. `leeway` is how far rounding was seen to move each element.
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
    places = ((one != other) & ~(one.isnan() & other.isnan())).nonzero().view(-1)
    if not places.numel():
        return None
    pair = torch.stack([one[places], other[places]])
    gaps = (pair[0] - pair[1]).abs().nan_to_num(math.inf, math.inf)
    scales, allowed = _sizes(pair), torch.zeros_like(gaps)
    if _can_round(old, pair):
        rounding, limits = max(rounding, rounding_of(old.dtype)), torch.finfo(_real(old).dtype)
        is_edit = was is not None and was.shape == old.shape
        start = _numbers(was)[places] if is_edit else pair[0]
        scales = torch.max(scales, _sizes(start[None]))
        precision = _STEPS_OF_PRECISION * limits.eps * scales + limits.tiny
        scales = _with_cancellation(scales, rounding)
        allowed = rounding * scales + limits.tiny
        if is_edit:
            scales = _with_cancellation(_sizes(pair - start), rounding)
            allowed = torch.min(allowed, _ROUNDINGS_OF_A_STEP * rounding * scales + precision)
        if scale and max(_largest(one), _largest(other)) <= rounding * scale:
            allowed = allowed + 2 * rounding * scale
        if leeway is not None:
            allowed = allowed + _sizes(_numbers(leeway)[places][None])
    sizes = (gaps / scales).masked_fill(gaps <= allowed, 0)
    worst = int(sizes.argmax())
    if not sizes[worst]:
        return None
    index = int(places[worst]) // (2 if old.is_complex() else 1)
    return Mismatch("value", *_shown_at(old, new, index), index, float(sizes[worst]))


def _can_round(tensor: Any, pair: Any) -> bool:
    """Integers cannot, and nor can floats that hold small whole numbers, as counts and bins do."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    coarse = 1 / (2**6 * torch.finfo(_real(tensor).dtype).eps)  # from here on, chance makes some
    return not bool(((pair == pair.round()) & (pair.abs() < coarse)).all())


def _sizes(rows: Any) -> Any:
    """The largest finite size in each column."""
    return rows.nan_to_num(0, 0, 0).abs().max(0)[0]


def _with_cancellation(sizes: Any, rounding: float) -> Any:
    """A sum that cancels is as uncertain as its neighbours. Only those that differ tell."""
    share = 0.1 if rounding <= _USUAL_ROUNDING else 1.0
    return sizes.clamp(min=share * float(sizes.median()))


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
    are_numbers = isinstance(old, (int, float)) and isinstance(new, (int, float))
    if are_numbers and (isinstance(old, float) or isinstance(new, float)):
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
