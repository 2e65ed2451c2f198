"""When the arrays in two saved files are the same, and how they differ."""

import cmath
import functools
from collections.abc import Iterator, Mapping

from torchmatrix.probe.equality import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE, tolerance_for
from torchmatrix.probe.saved.arrays import numbers_in, strides_of
from torchmatrix.usercode.runs.written import Values

Difference = tuple[str, str | None, str | None]  # a name, and what each side has under it


def differences(old: Mapping[str, Values], new: Mapping[str, Values]) -> Iterator[Difference]:
    for name in {**old, **new}:
        one, other = old.get(name), new.get(name)
        if one and other:
            if found := _difference(one, other):
                yield name, *found
        elif not all(values.is_setting for values in (one, other) if values):
            yield name, _form(one) if one else None, _form(other) if other else None


def is_partly_unseen(one: Values, other: Values) -> bool:
    """Whether they differ, and only between the elements that were sampled."""
    return one.step > 1 and one.data == other.data and one.checksum != other.checksum


@functools.lru_cache(maxsize=4096)
def _difference(one: Values, other: Values) -> tuple[str, str] | None:
    """The first element that differs. An optimiser's `step` is a number or a tensor, by release."""
    is_one_number = not one.shape and not other.shape
    if (one.dtype, one.shape) != (other.dtype, other.shape) and not is_one_number:
        return _form(one), _form(other)
    is_exact = all("int" in values.dtype or values.dtype == "bool" for values in (one, other))
    if one.step == other.step and (one.dtype, one.data) != (other.dtype, other.data):
        relative = tolerance_for({"tensor": None, "dtype": one.dtype}, RELATIVE_TOLERANCE)
        pairs = zip(*(numbers_in(v.data, v.dtype) for v in (one, other)), strict=False)
        for index, (a, b) in enumerate(pairs):
            if a != b and (is_exact or not _is_close(a, b, relative, one.is_setting)):
                place = _place(index * one.step, one.shape)
                return f"{place} = {_number(a)}", f"{place} = {_number(b)}"
    if is_exact and not is_one_number and one.checksum != other.checksum:
        return f" has the checksum {one.checksum}", f" has the checksum {other.checksum}"
    return None


def _is_close(a: complex, b: complex, relative: float, is_setting: bool) -> bool:
    """A setting such as `eps` is small on purpose."""
    absolute = 0 if is_setting else ABSOLUTE_TOLERANCE
    both_nan = cmath.isnan(a) and cmath.isnan(b)
    return both_nan or cmath.isclose(a, b, rel_tol=relative, abs_tol=absolute)


def _place(index: int, shape: tuple[int, ...]) -> str:
    place = [index // unit % n for n, unit in zip(shape, strides_of(shape), strict=True)]
    return str(place) if place else ""


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:#.7g}"


def _form(values: Values) -> str:
    return f" is {values.dtype} of shape {list(values.shape)}"
