"""Smaller forms of a trial, each written as a script that needs only torch.

Tensors that belong together share sizes: a batch of 32 is 32 in the logits and in the labels. So a
*crop* cuts every dimension of some sizes alike, around the element that differed. With shapes
(32, 10) and (32,) and a difference in row 17, cropping {32} to one row leaves (1, 10) and (1,).
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import math
import re
import zlib
from typing import Any, Callable, Iterator, NamedTuple

import torch

from torchmatrix.probe.intercept.tensors import bytes_of
from torchmatrix.probe.trace.trials import Trial

_MOST_WRITTEN_OUT = 256
_MOST_PACKED = 250_000
_MOST_IN_A_LIKENESS = 32  # the zeros and ties of more would begin to tell of the data
_MOST_FORMS = 60  # of each of the three sorts
_MOST_SIZES = 4
_LENGTHS = (1, 2, 8)
# A tensor or an array that a constructor was given, or the losses that a scheduler has seen.
_VALUES_IN_SOURCE = re.compile(r"torch\.tensor\(|\[-?\d+\.\d|\[(?:-?\d+, ){8}")

_SHOW = """\
def show(name, value):
    numbers = value.detach().to_dense() if getattr(value, "is_sparse", False) else value
    print(name, numbers.flatten().tolist() if torch.is_tensor(value) else value)"""
_UNPACK = """\
def unpack(text, shape, dtype):
    content = zlib.decompress(base64.b32decode(text))
    tensor = torch.empty(shape, dtype=dtype)
    ctypes.memmove(tensor.data_ptr(), content, len(content))
    return tensor"""


class Form(NamedTuple):
    """A smaller form of a trial."""

    statements: str
    has_own_values: bool  # from the user's run, and not made up


class _TooLarge(Exception):
    pass


def as_script(statements: str, heading: str) -> str:
    is_packed = "unpack(" in statements
    imports = (
        "import base64\nimport ctypes\nimport zlib\n\nimport torch" if is_packed else "import torch"
    )
    blocks = [f"{heading}\n{imports}", *([_UNPACK] if is_packed else []), _SHOW, statements]
    return "\n\n\n".join(blocks) + "\n"


def holds_values(statements: str) -> bool:
    return bool(_VALUES_IN_SOURCE.search(statements))


def decorated(text: str, about: dict[str, Any], is_parameter: bool) -> str:
    """The source of a plain tensor, with the layout, the device and the flag that it had."""
    text += ".to_sparse(1)" if "layout" in about else ""
    text += f".to({about['device']!r})" if "device" in about else ""
    return text + (".requires_grad_()" if about["requires_grad"] and not is_parameter else "")


def smaller_forms(
    trial: Trial, read: Callable[[Any], Any], shape: list[int], index: int
) -> list[Form]:
    """Those that tell least of the user's values first, and among those the shortest.

    The effect that differed has this shape, and differed at this index.
    """
    tensors = {
        path: read(about) for path, about in trial.tensors.items() if "generator" not in about
    }
    crops = list(_crops(tensors, shape, index))
    arguments = [x for x in trial.record["inputs"].values() if type(x) in (int, float)]

    def written(write: Callable[[Any], str], crop: dict[int, slice]) -> Iterator[str]:
        def text_of(path: str) -> str:
            tensor = tensors[path][tuple(crop.get(n, slice(None)) for n in tensors[path].shape)]
            return decorated(write(tensor), trial.tensors[path], path.startswith("parameters["))

        for one_parameter in (True, False):
            with contextlib.suppress(_TooLarge):
                yield trial.statements(text_of, one_parameter=one_parameter)

    patterns = {form for crop in crops for form in written(patterned, crop)}
    likenesses = {form for crop in crops for form in written(_likeness_writer(arguments), crop)}
    own = {form for crop in crops for form in written(_own_if_small, crop)}
    own.update(written(_own, {}))
    has_own_arguments = holds_values(trial.statements(lambda path: ""))
    made_up = _to_try(patterns) + _to_try(likenesses - patterns)
    return [Form(form, has_own_arguments) for form in made_up] + [
        Form(form, has_own_arguments or form not in patterns)
        for form in _to_try(own.difference(made_up))
    ]


def _to_try(forms: set[str]) -> list[str]:
    """The shortest, and the three longest, which are the likeliest to differ."""
    ordered = sorted(forms, key=lambda form: (len(form), form))
    return ordered[: _MOST_FORMS - 3] + ordered[_MOST_FORMS - 3 :][-3:]


def _own_if_small(tensor: Any) -> str:
    return _written_out(tensor) if tensor.numel() <= _MOST_WRITTEN_OUT else patterned(tensor)


def _own(tensor: Any) -> str:
    is_small = tensor.numel() <= _MOST_WRITTEN_OUT
    return _written_out(tensor) if is_small else _packed(tensor.contiguous())


def _likeness_writer(arguments: list[float]) -> Callable[[Any], str]:
    """Writes made-up numbers that keep what kinks and ties depend on.

    Zero, one, infinity, NaN and a value equal to an argument stay. Other values keep their sign,
    and equal ones stay equal, across tensors too. With a bound of 6, [0.37, 6, -2.1, 0.37, 0]
    becomes [0.25, 6, -0.28125, 0.25, 0].
    """
    stand_ins: dict[tuple[type, float], float] = {}

    def stand_in(value: float) -> float:
        if not math.isfinite(value) or abs(value) in (0, 1) or value in arguments:
            return value
        count = sum(kind is type(value) for kind, _ in stand_ins)
        # No integer grows beyond the largest there was, so an index stays in its range.
        fresh = count + 2 if isinstance(value, int) else (count + 8) / 32
        return stand_ins.setdefault((type(value), abs(value)), fresh) * (1 if value > 0 else -1)

    def write(tensor: Any) -> str:
        if not 0 < tensor.numel() <= _MOST_IN_A_LIKENESS or tensor.is_complex():
            return patterned(tensor)
        values = list(map(stand_in, tensor.flatten().tolist()))
        return _written_out(torch.tensor(values, dtype=tensor.dtype).view(tensor.shape))

    return write


def _crops(tensors: dict[str, Any], shape: list[int], index: int) -> Iterator[dict[int, slice]]:
    where = {}
    for size in reversed(shape):
        index, where[size] = divmod(index, size)
    sizes = sorted({n for tensor in tensors.values() for n in tensor.shape if n > 1})[-_MOST_SIZES:]
    yield {}
    for count, length in itertools.product(range(1, len(sizes) + 1), _LENGTHS):
        for chosen in itertools.combinations(sizes, count):
            starts = {size: max(0, min(where.get(size, 0), size - length)) for size in chosen}
            yield {size: slice(start, start + length) for size, start in starts.items()}


def _written_out(tensor: Any) -> str:
    if not tensor.numel():
        return f"torch.zeros({list(tensor.shape)}, dtype={tensor.dtype})"
    numbers = repr(tensor.tolist())
    if tensor.dtype == torch.float32:  # nine digits are all that it has
        numbers = re.sub(
            r"\d+\.\d+(e[-+]\d+)?", lambda n: repr(float(f"{float(n[0]):.9g}")), numbers
        )
    numbers = re.sub(r"\b(nan|inf)\b", r"float('\1')", numbers)
    is_usual = tensor.dtype in (torch.float32, torch.int64, torch.bool)
    return f"torch.tensor({numbers}{'' if is_usual else f', dtype={tensor.dtype}'})"


def patterned(tensor: Any) -> str:
    """Other numbers of the same shape, for a difference that does not depend on them."""
    if not tensor.is_floating_point():
        return f"torch.ones({list(tensor.shape)}, dtype={tensor.dtype})"
    cast = "" if tensor.dtype == torch.float32 else f".to({tensor.dtype})"
    # A variance or a probability must not be negative.
    sign = ".abs()" if tensor.numel() > 2 and bool((tensor.float() >= 0).all()) else ""
    return f"torch.arange({tensor.numel()}.0).cos(){sign}.view({list(tensor.shape)}){cast}"


def _packed(tensor: Any) -> str:
    if tensor.numel() > _MOST_PACKED:
        raise _TooLarge
    # In a richer alphabet, a stretch of it could be masked as a credential.
    text = base64.b32encode(zlib.compress(bytes(bytes_of(tensor)))).decode()
    return f"unpack({text!r}, {list(tensor.shape)}, {tensor.dtype})"
