"""Edits of a specimen. Shrinking keeps those after which the change still shows."""

import ast
import functools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.trial import PlainTensor
from torchmatrix.sweep.shrinking import specimen as parts
from torchmatrix.sweep.shrinking.specimen import Specimen
from torchmatrix.sweep.variations import resized

TIE = 0.75  # stands for any value, where it matters only that it occurs twice
# Inside the domain of most functions, and on no kink of any.
_ORDINARY = [0.7, 0.2, 0.9, 0.4, 0.6, 0.1, 0.8, 0.3, 0.65, 0.15, 0.85, 0.35, 0.55]
_SIZES = (1, 2, 3, 4, 8, 16, 32, 64)
_MOST_VALUES = 12
_NEEDED = {parts.WEIGHTS, parts.COMPARES, parts.EPOCHS}
_PLAINER_QUESTIONS = {
    words.GRADIENT: [words.OUTPUT],
    words.SECOND_DERIVATIVE: [words.OUTPUT, words.GRADIENT],
    words.RANDOM_STATE: [words.DRAW],
}


class Argument(NamedTuple):
    """One argument of the outermost call of torch in a specimen's `call` or `module`."""

    part: str
    position: int | None
    keyword: str | None
    source: str


def complexity(specimen: Specimen) -> tuple[object, ...]:
    """The order that every kept edit goes down, so that shrinking ends."""
    tensors = specimen.tensors.values()
    source = specimen.module + specimen.call
    return (
        len(_PLAINER_QUESTIONS.get(specimen.question, ())) + bool(specimen.resumes),
        specimen.dtype != "float32",
        sum(0 in tensor["shape"] for tensor in tensors),
        len(re.findall(r"[(,]", source)),
        sum(math.prod(size or 1 for size in tensor["shape"]) for tensor in tensors),
        sum(abs(len(tensor["shape"]) - 1) for tensor in tensors),
        sum(map(_oddness, unusual_values(specimen).values())),
        len(specimen.extras) + sum(tensor["requires_grad"] for tensor in tensors),
        specimen.steps,
        len(source),
        sum(map(int, re.findall(r"(?<![\w.])\d+(?![\w.])", source))),
    )


def plainer_kinds(specimen: Specimen) -> Iterator[Specimen]:
    for question in _PLAINER_QUESTIONS.get(specimen.question, ()):
        extras = specimen.extras & {parts.WEIGHTS, parts.DIGITS}
        yield replace(
            specimen,
            question=question,
            extras=specimen.extras if question != words.OUTPUT else extras,
        )
    if specimen.resumes:
        question = words.SCHEDULE if specimen.call else words.TRAJECTORY
        yield replace(specimen, question=question, resumes="")
    yield in_float32(specimen)
    yield filled(specimen)
    yield with_ordinary_values(specimen, *specimen.floats)


def fewer_arguments(specimen: Specimen) -> Iterator[Specimen]:
    needed = ("[x0]", "lr") if specimen.question in parts.OF_TRAINING else ()
    arguments = [a for a in arguments_of(specimen) if not {a.source, a.keyword} & {*needed}]
    yield functools.reduce(without, (one for one in arguments if one.keyword), specimen)
    for argument in arguments:
        yield without(specimen, argument)
        if re.fullmatch(r"[(\[](\d+)(, \1)+[)\]]", argument.source):
            yield with_argument(specimen, argument, argument.source[1:].partition(",")[0])
        if re.fullmatch(r"-?\d+\.\d{4,}", argument.source):
            yield with_argument(specimen, argument, f"{float(argument.source):.1f}")
        if argument.source.isdigit() and argument.part == "module":
            yield with_argument(specimen, argument, "1")
    if specimen.question in parts.OF_TRAINING:  # a scheduler that is part of another
        calls = (n for n in ast.walk(ast.parse(specimen.call)) if isinstance(n, ast.Call))
        yield from (specimen.with_source("call", ast.unparse(call)) for call in calls)


def smaller_tensors(specimen: Specimen) -> Iterator[Specimen]:
    tensors = specimen.tensors
    shapes = [tensor["shape"] for tensor in tensors.values()]
    sizes = sorted({size for shape in shapes for size in shape if size > 1})
    for smaller in _SIZES[:2]:
        yield with_sizes(specimen, dict.fromkeys((s for s in sizes if s > smaller), smaller))
    first = dict(list(tensors.items())[:1])
    for size in sizes:
        for smaller in (one for one in _SIZES if one < size):
            yield with_sizes(specimen, {size: smaller})
            yield _with_numbers(with_sizes(specimen, {size: smaller}), size, smaller)
    for name, tensor in first.items():
        for axis, size in enumerate(tensor["shape"]):
            for smaller in (one for one in _SIZES[:3] if one < size):
                yield specimen.with_tensors({name: resized(tensor, axis, smaller)})
    for group in (tensors, *({name: tensor} for name, tensor in tensors.items())):
        yield specimen.with_tensors({name: _nearer_to_a_row(t) for name, t in group.items()})
    yield specimen.with_tensors({n: {**t, "shape": [len(t["values"])]} for n, t in tensors.items()})
    flatter = specimen.with_tensors({name: _nearer_to_a_row(t) for name, t in tensors.items()})
    axes = [one for one in arguments_of(specimen) if one.source in ("1", "2", "3")]
    for axis_named in axes if flatter != specimen else ():
        yield with_argument(flatter, axis_named, str(int(axis_named.source) - 1))


def plainer_values(specimen: Specimen) -> Iterator[Specimen]:
    everywhere = Counter(repr(v) for tensor in specimen.floats.values() for v in tensor["values"])
    yield with_ordinary_values(specimen, *specimen.floats)
    for name, unusual in unusual_values(specimen).items():
        tensor, usual = specimen.tensors[name], ordinary_values(specimen, name)
        distinct = list({repr(value): value for value in unusual}.values())
        special = [v for v in distinct if is_special(v) or everywhere[repr(v)] > 1][:_MOST_VALUES]
        choices = [usual, [-value for value in usual], [value + 1 for value in usual]]
        choices += [[round(value, 1) for value in tensor["values"]]]
        for kept in (special, *([one] for one in special)):
            texts = set(map(repr, kept))
            pairs = zip(tensor["values"], usual, strict=True)
            choices.append([own if repr(own) in texts else other for own, other in pairs])
        for values in choices:
            yield specimen.with_tensors({name: {**tensor, "values": values}})
        for value in filter(math.isfinite, special[:3]):
            yield _with_tie(specimen, value)


def one_special_value(specimen: Specimen) -> Iterator[Specimen]:
    """Cutting a tensor keeps its start, so these have a special value there, in tensors of one."""
    single = with_sizes(specimen, {s: 1 for t in specimen.tensors.values() for s in t["shape"]})
    for name, unusual in unusual_values(specimen).items():
        special = {repr(value): value for value in unusual if is_special(value)}
        for value in list(special.values())[:_MOST_VALUES]:
            for base in (single, specimen):
                tensor = base.tensors[name]
                values = [value] * len(tensor["values"])
                yield base.with_tensors({name: {**tensor, "values": values}})


def less_around_it(specimen: Specimen) -> Iterator[Specimen]:
    for extra in () if specimen.question == words.DRAW else sorted(specimen.extras - _NEEDED):
        yield replace(specimen, extras=specimen.extras - {extra})
    yield from (replace(specimen, steps=steps) for steps in range(1, specimen.steps))
    leaves = [name for name, tensor in specimen.tensors.items() if tensor["requires_grad"]]
    if specimen.question != words.OUTPUT:
        for kept in [*([leaf] for leaf in leaves), *(set(leaves) - {leaf} for leaf in leaves)]:
            dropped = {name: specimen.tensors[name] for name in leaves if name not in kept}
            frozen = {name: _frozen(tensor) for name, tensor in dropped.items()}
            yield from [specimen.with_tensors(frozen)] if kept else []


def numbers_for_tensors(specimen: Specimen) -> Iterator[Specimen]:
    for argument in arguments_of(specimen)[1:]:
        if (tensor := specimen.floats.get(argument.source)) and len(tensor["values"]) == 1:
            yield with_argument(specimen, argument, repr(tensor["values"][0]))


def in_float32(specimen: Specimen) -> Specimen:
    call = re.sub(r"torch\.b?float(16|64)", "torch.float32", specimen.call)
    edited = {name: _retyped(tensor, "float32") for name, tensor in specimen.floats.items()}
    return replace(specimen, call=call).with_tensors(edited)


def in_dtype(specimen: Specimen, dtype: str) -> Specimen:
    return specimen.with_tensors({n: _retyped(t, dtype) for n, t in specimen.floats.items()})


def filled(specimen: Specimen) -> Specimen:
    """With one element along each axis that has none."""
    empty = [name for name, tensor in specimen.tensors.items() if not tensor["values"]]
    for name in empty:
        tensor = specimen.tensors[name]
        shape = [size or 1 for size in tensor["shape"]]
        zeros = [False if tensor["dtype"] == "bool" else 0] * math.prod(shape)
        specimen = specimen.with_tensors({name: {**tensor, "shape": shape, "values": [*zeros]}})
    return with_ordinary_values(specimen, *(name for name in empty if name in specimen.floats))


def with_sizes(specimen: Specimen, sizes: dict[int, int]) -> Specimen:
    """Axes of one size usually have to agree, so all of them change together."""
    edited = {}
    for name, tensor in specimen.tensors.items():
        for axis, size in enumerate(tensor["shape"]):
            if size and sizes.get(size, size) != size:
                tensor = resized(tensor, axis, sizes[size])
        if tensor["dtype"] == "int64" and tensor is not specimen.tensors[name]:  # indices
            most = min(sizes.values()) - 1
            tensor = {**tensor, "values": [min(value, most) for value in tensor["values"]]}
        edited[name] = tensor
    return specimen.with_tensors(edited)


def ordinary_values(specimen: Specimen, name: str) -> list[float]:
    """No two tensors share one, or they would be tied."""
    number, size = list(specimen.tensors).index(name), len(specimen.tensors[name]["values"])
    shifts = [0 if i < 3 and number < 4 else 0.01 * (1 + number % 4) for i in range(size)]
    return [
        round(_ORDINARY[(3 * number + i) % len(_ORDINARY)] + shift, 2)
        for i, shift in enumerate(shifts)
    ]


def with_ordinary_values(specimen: Specimen, *names: str) -> Specimen:
    return specimen.with_tensors(
        {n: {**specimen.tensors[n], "values": ordinary_values(specimen, n)} for n in names}
    )


def unusual_values(specimen: Specimen) -> dict[str, list[float]]:
    """For each tensor that has some, the values that are not its ordinary ones."""
    found = {
        name: [
            a for a, b in zip(t["values"], ordinary_values(specimen, name), strict=True) if a != b
        ]
        for name, t in specimen.floats.items()
    }
    return {name: values for name, values in found.items() if values}


def is_special(value: float) -> bool:
    return not math.isfinite(value) or value == TIE or (2 * value) % 1 == 0


def arguments_of(specimen: Specimen) -> list[Argument]:
    return [*_arguments("module", specimen.module), *_arguments("call", specimen.call)]


def without(specimen: Specimen, argument: Argument) -> Specimen:
    """One that is given by position goes with those after it."""
    return with_argument(specimen, argument, None)


def with_argument(specimen: Specimen, argument: Argument, source: str | None) -> Specimen:
    tree = ast.parse(getattr(specimen, argument.part), mode="eval")
    call = own_call(tree)
    assert call
    value = [ast.parse(source, mode="eval").body] if source else []
    if argument.position is None:
        index = [keyword.arg for keyword in call.keywords].index(argument.keyword)
        call.keywords[index : index + 1] = [ast.keyword(argument.keyword, one) for one in value]
    else:
        call.args[argument.position : argument.position + 1 if source else None] = value
    return specimen.with_source(argument.part, ast.unparse(tree))


def own_call(tree: ast.AST) -> ast.Call | None:
    """`Normal(...)` in `Normal(...).sample()`."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return next((call for call in calls if "(" not in ast.unparse(call.func)), None)


@functools.lru_cache(maxsize=4096)
def _arguments(part: str, source: str) -> Sequence[Argument]:
    if not (call := own_call(ast.parse(source))):
        return []
    return [
        *(Argument(part, i, None, ast.unparse(value)) for i, value in enumerate(call.args)),
        *(Argument(part, None, one.arg, ast.unparse(one.value)) for one in call.keywords),
    ]


def _with_numbers(specimen: Specimen, old: float, new: float) -> Specimen:
    def replaced(found: re.Match[str]) -> str:
        return repr(new) if float(found[0]) == old else found[0]

    number = re.compile(r"(?<![\w.'-])-?\d+(?:\.\d+)?(?![\w.])")
    call, module = (number.sub(replaced, source) for source in (specimen.call, specimen.module))
    return replace(specimen, call=call, module=module)


def _with_tie(specimen: Specimen, value: float) -> Specimen:
    edited: dict[str, PlainTensor] = {
        name: {**tensor, "values": [TIE if own == value else own for own in tensor["values"]]}
        for name, tensor in specimen.floats.items()
    }
    is_written = any(argument.source == repr(float(value)) for argument in arguments_of(specimen))
    tied = specimen.with_tensors(edited)
    return _with_numbers(tied, value, TIE) if is_written else tied


def _nearer_to_a_row(tensor: PlainTensor) -> PlainTensor:
    shape = list(tensor["shape"]) or [1]
    if len(shape) > 1 and 1 in shape:
        shape.remove(1)
    return {**tensor, "shape": shape}


def _oddness(values: Sequence[float]) -> float:
    """A long run of one value reads more easily than a few different ones."""
    distinct = {repr(value): value for value in values}.values()
    costs = (0.5 if v == TIE else 2 if is_special(v) else len(repr(abs(v))) / 2 for v in distinct)
    return sum(costs) + len(values) / 1000


def _retyped(tensor: PlainTensor, dtype: str) -> PlainTensor:
    return {**tensor, "dtype": dtype}


def _frozen(tensor: PlainTensor) -> PlainTensor:
    return {**tensor, "requires_grad": False}


PASSES = (
    plainer_kinds,
    fewer_arguments,
    one_special_value,
    smaller_tensors,
    plainer_values,
    numbers_for_tensors,
    less_around_it,
)
