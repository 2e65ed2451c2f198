"""From an op's ordinary samples to the inputs on which changes hide."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence

from torchmatrix.probe.sweep.trial import (
    ABOUT_NUMBERS,
    ABOUT_SAVED_TENSORS,
    GRADIENT,
    OUTPUT,
    PlainTensor,
    Trial,
)

Edit = Callable[[PlainTensor], PlainTensor]

# Vector code takes up to 64 elements at a time, and leaves the rest to scalar code.
_LONG = 67
_MOST_ELEMENTS = 700
_AT_KINKS = ("at zeros", "at ties", "on exact bounds")  # where second derivatives are asked too
_ALSO_WHEN_LONG = ("on exact bounds", "at NaN", "at infinity", "with a fully masked row")
_KINKS = [0.0, 1.0, -1.0, 0.5, -0.5, 3.0, -3.0, 6.0, 20.0]
# On a singular matrix, what these give is rounding noise.
_FACTORISES = re.compile(
    r"cholesky|cond$|det$|eig|householder|inv|lowrank|lstsq|lu$|lu_|matrix_|ormqr|polar|qr|solve|svd"
)
_TAKES_LABELS = re.compile(r"nll_?loss|cross_?entropy", re.IGNORECASE)
RESHAPED = (
    "on an empty tensor",
    "on a tall matrix",
    "on a wide matrix",
    "in a long float32 tensor",
)


def with_variations(name: str, samples: Sequence[Trial]) -> list[Trial]:
    filled = [sample for sample in samples if _size_of(sample)]
    shaped = [sample for sample in filled if _size_of(sample) > 1] or filled
    bases = _distinct([*shaped[:1], *shaped[-1:]])
    trials: list[Trial] = [{**b, "questions": ABOUT_NUMBERS + ABOUT_SAVED_TENSORS} for b in bases]
    trials += samples
    if not _FACTORISES.search(name.replace("erfinv", "").replace("matrix_norm", "")):
        masked = [sample for sample in shaped if re.search(r"mask=x", sample["call"])]
        for base in _distinct([*bases, *masked[:1]]):
            trials += _with_special_values(name, base)
        for base in bases[:1]:
            trials += _long_ones(name, base)
    for base in bases[:1]:
        trials += _reshaped(base)
        trials += [_in_dtype(base, half, f"in {half}") for half in ("bfloat16", "float16")]
    return _distinct(trials)


def _with_special_values(name: str, base: Trial) -> Iterator[Trial]:
    written = re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", base.get("module", "") + base["call"])
    bounds = list(dict.fromkeys([*map(float, reversed(written)), *_KINKS]))
    first, floats = _first_input(base), _names(base, "float")
    edits: list[tuple[str, list[str], Edit]] = [
        ("at zeros", first, _cycling(0.0, None)),
        ("at zeros", floats, _cycling(0.0)),
        ("at ties", floats, _cycling(0.5)),
        ("on exact bounds", first, _cycling(*bounds)),
        ("on exact bounds", floats, _cycling(1.0, 0.0)),
        ("at NaN", first, _at_both_ends(math.nan, math.nan)),
        ("at infinity", first, _at_both_ends(math.inf, -math.inf)),
        ("with repeated indices", _names(base, "int64"), _cycling(0)),
        ("with a fully masked row", _names(base, "bool"), _first_row(False)),
        ("with a fully masked row", _names(base, "bool"), _first_row(True)),
    ]
    if re.search(r"softm|sumexp|attention", name, re.IGNORECASE):
        masks = set(re.findall(r"mask=(x\d+)", base["call"])) & set(floats)
        edits.append(("with a fully masked row", sorted(masks) or first, _first_row(-math.inf)))
    if _TAKES_LABELS.search(name):
        ignored = re.search(r"ignore_index=(-?\d+)", base.get("module", "") + base["call"])
        label = int(ignored[1]) if ignored else -100
        edits.append(("with every label ignored", _names(base, "int64"), _cycling(label)))
    for inputs, names, edit in (row for row in edits if row[1]):
        questions = ABOUT_NUMBERS if inputs in _AT_KINKS else [OUTPUT, GRADIENT]
        yield {**_edited(base, names, edit, inputs), "questions": questions}


def _long_ones(name: str, base: Trial) -> Iterator[Trial]:
    width = _shape_of(base)[-1:]
    times = math.ceil(_LONG / max([1, *width]))
    wide = [n for n, tensor in base["tensors"].items() if tensor["shape"][-1:] == width]
    if width and _size_of(base) * times <= _MOST_ELEMENTS:
        long = _edited(base, wide, lambda tensor: resized(tensor, -1, width[0] * times), "")
        special = {t["inputs"]: t for t in reversed(list(_with_special_values(name, long)))}
        for trial in [long, *(special[words] for words in _ALSO_WHEN_LONG if words in special)]:
            yield _in_dtype(trial, "float32", f"{trial['inputs']} {RESHAPED[3]}".strip())


def _reshaped(base: Trial) -> Iterator[Trial]:
    shape = _shape_of(base)
    batched = [name for name, tensor in base["tensors"].items() if tensor["shape"][:1] == shape[:1]]
    alike = [name for name, tensor in base["tensors"].items() if tensor["shape"] == shape]
    if shape:
        yield _edited(base, batched, lambda tensor: resized(tensor, 0, 0), RESHAPED[0])
    if len(shape) > 1 and shape[-1] == shape[-2] > 2:
        yield _edited(base, alike, lambda tensor: resized(tensor, -1, 2), RESHAPED[1])
        yield _edited(base, alike, lambda tensor: resized(tensor, -2, 2), RESHAPED[2])


def _in_dtype(base: Trial, dtype: str, inputs: str) -> Trial:
    edited = _edited(base, _names(base, "float"), lambda t: {**t, "dtype": dtype}, inputs)
    return {**edited, "dtype": dtype, "questions": [OUTPUT, GRADIENT]}


def _edited(base: Trial, names: Sequence[str], edit: Edit, inputs: str) -> Trial:
    tensors = {name: edit(t) if name in names else t for name, t in base["tensors"].items()}
    return {**base, "tensors": tensors, "inputs": inputs}


def _cycling(*numbers: float | None) -> Edit:
    """An edit that writes these numbers over and over. None leaves an element as it is."""

    def edit(tensor: PlainTensor) -> PlainTensor:
        pairs = zip(tensor["values"], itertools.cycle(numbers))
        return {**tensor, "values": [old if new is None else new for old, new in pairs]}

    return edit


def _at_both_ends(first: float, last: float) -> Edit:
    return lambda t: {**t, "values": [first, *t["values"][1:-1], last][: len(t["values"])]}


def _first_row(number: float) -> Edit:
    def edit(tensor: PlainTensor) -> PlainTensor:
        width = min(len(tensor["values"]), math.prod(tensor["shape"][-1:]))
        return {**tensor, "values": [number] * width + tensor["values"][width:]}

    return edit


def resized(tensor: PlainTensor, axis: int, size: int) -> PlainTensor:
    """The tensor with one axis cut short, or repeated, to this size."""
    shape, values = list(tensor["shape"]), tensor["values"]
    inner = math.prod(shape[axis % len(shape) + 1 :])
    block = shape[axis] * inner
    starts = range(0, len(values), block or 1)
    shape[axis] = size
    kept = [values[start + i % block] for start in starts for i in range(size * inner)]
    return {**tensor, "shape": shape, "values": kept}


def _names(trial: Trial, dtype: str) -> list[str]:
    return [name for name, tensor in trial["tensors"].items() if tensor["dtype"].startswith(dtype)]


def _first_input(trial: Trial) -> list[str]:
    return _names(trial, "float")[:1]


def _shape_of(trial: Trial) -> list[int]:
    return next((tensor["shape"] for tensor in trial["tensors"].values()), [])


def _size_of(trial: Trial) -> int:
    return math.prod(_shape_of(trial)) if trial["tensors"] else 0


def _distinct(trials: Sequence[Trial]) -> list[Trial]:
    found: dict[str, Trial] = {}
    for trial in trials:
        found.setdefault(repr([trial.get("module"), trial["call"], trial["tensors"]]), trial)
    return list(found.values())
