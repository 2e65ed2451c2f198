"""What matters in a shrunk call: whatever, if made plainer, gives the same on both builds."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from torchmatrix.corpus.apis.signatures import Signature, Use
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.probe.sweep import conditions as tests
from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.conditions import Condition, Slot
from torchmatrix.probe.sweep.trial import PlainTensor
from torchmatrix.sweep.shrinking import edits
from torchmatrix.sweep.shrinking.edits import Argument
from torchmatrix.sweep.shrinking.specimen import EPOCHS, OF_TRAINING, Specimen
from torchmatrix.sweep.variations import resized

_LONG = 8
_NAMES = {"nan": "NaN", "inf": "infinity", "-inf": "minus infinity"}
_METHOD = re.compile(r"\)\.(r?sample)\(")


@dataclass
class Contrast:
    """A guess at a condition. It holds if one of the `plainer` calls does not change."""

    words: str  # they follow "with". A condition that is obvious from the call has none
    condition: Condition
    plainer: list[Specimen] = field(default_factory=list)
    refuting: list[Specimen] = field(default_factory=list)  # it does not if one of these does
    is_shown: bool = False  # it holds anyway, by what shrinking has tried or the error says
    narrower: "Contrast | None" = None  # takes its place, unless one of its calls changes too


def api_of(specimen: Specimen, listed: str) -> str:
    """What changes in a sequence of schedulers is the sequence."""
    is_scheduler = specimen.question in OF_TRAINING and specimen.call
    return specimen.call.partition("(")[0] if is_scheduler else listed


def watched_calls(specimen: Specimen, api: str) -> list[str]:
    is_chain = specimen.question == words.SCHEDULE and specimen.call.count("torch.optim") > 1
    if (
        is_chain
        or api.endswith("__")
        or specimen.question == words.RESUMED
        or EPOCHS in specimen.extras
    ):
        return []  # no one call shows it
    if specimen.module and specimen.question not in OF_TRAINING:
        return [f"{api}.__call__"]
    if method := _METHOD.search(specimen.call):
        return [f"{api}.{method[1]}"]
    as_method = api.replace("torch.", "torch.Tensor.")
    is_method_too = api.count(".") == 1 and api != "torch.where"  # which swaps its arguments
    return [api, as_method] if is_method_too and _signatures(as_method) else [api]


def contrasts_of(specimen: Specimen, api: str, error: str) -> Iterator[Contrast]:
    """`error` is that of the build on which it fails, if it does."""
    slots = _slots(specimen, api)
    tensors = {
        name: slot
        for argument, slot in reversed(slots.items())
        for name in re.findall(r"\bx\d+\b", argument.source)
        if specimen.question not in OF_TRAINING
    }
    tensors = {name: tensors[name] for name in specimen.tensors if name in tensors}
    for argument, slot in slots.items():
        yield from _of_argument(specimen, argument, slot, error) if not api.endswith("__") else ()
    for name in tensors:
        yield from _of_values(specimen, name, tensors, slots)
    for slot in [slot for name, slot in tensors.items() if not specimen.tensors[name]["values"]][
        :1
    ]:
        empty, plainer = _condition(tests.EMPTY, slot), [edits.filled(specimen)]
        yield Contrast(f"an empty `{slot['name']}`", empty, plainer, is_shown=True)
    for name, slot in tensors.items():
        tensor, is_first = specimen.tensors[name], name == next(iter(tensors))
        if not tensor["values"]:  # an empty batch is not an empty image
            rank = _condition(tests.DIMENSIONS, slot, str(len(tensor["shape"])))
            yield Contrast("", rank, is_shown=True)
        if tensor["requires_grad"] and specimen.question != words.OUTPUT:
            said = "" if is_first else f"`{slot['name']}` requiring grad"
            yield Contrast(said, _condition(tests.NEEDS_GRAD, slot), is_shown=True)
    for name, slot in list(tensors.items())[:1]:
        yield from _of_shape(specimen, name, slot) if specimen.tensors[name]["values"] else ()
    floats = [slot for name, slot in tensors.items() if name in specimen.floats]
    if floats:
        is_usual = specimen.dtype == "float32"
        plainer = [edits.in_dtype(specimen, "float64") if is_usual else edits.in_float32(specimen)]
        in_dtype = _condition(tests.DTYPE, floats[0], specimen.dtype)
        yield Contrast(specimen.dtype, in_dtype, plainer, is_shown=not is_usual)


def witnesses_of(specimen: Specimen, samples: Sequence[Specimen]) -> Iterator[Specimen]:
    """Other calls that a rule may take for this one. If one does not change, the rule is wrong."""
    unusual = edits.unusual_values(specimen)
    for factor in (-1, 10):
        yield specimen.with_tensors(
            {n: _scaled(t, factor) for n, t in specimen.floats.items() if n not in unusual}
        )
    for sample in samples:
        witness = replace(
            edits.in_dtype(sample, specimen.dtype), extras=specimen.extras, pick=specimen.pick
        )
        for name in unusual.keys() & witness.floats.keys():
            tensor = witness.tensors[name]
            values = [*unusual[name], *tensor["values"][len(unusual[name]) :]]
            planted: PlainTensor = {**tensor, "values": values[: len(tensor["values"])]}
            witness = witness.with_tensors({name: planted})
        yield replace(witness, question=specimen.question)


def _of_argument(
    specimen: Specimen, argument: Argument, slot: Slot, error: str
) -> Iterator[Contrast]:
    name, source = slot["name"], argument.source
    if argument.position == -1 or source in ("[x0]", "optimizer"):
        return
    is_last = not any(
        one.part == argument.part and (one.position or 0) > (argument.position or 0)
        for one in edits.arguments_of(specimen)
    )
    left_out = [edits.without(specimen, argument)] * bool(argument.keyword or is_last)
    given = Contrast(f"`{name}`", _condition(tests.GIVEN, slot), left_out)
    if f"unexpected keyword argument '{name}'" in error or f" {name}=" in error.partition("but")[0]:
        yield replace(given, is_shown=True)
    elif tensor := specimen.tensors.get(source):
        yield given
        if argument.position != 0 and tensor["values"]:
            as_number = edits.with_argument(specimen, argument, repr(tensor["values"][0]))
            yield Contrast(f"`{name}` as a tensor", _condition(tests.TENSOR, slot), [as_number])
    elif re.search(r"\bx\d|\w\(", source):
        yield replace(given, condition=_condition(tests.UNKNOWN, slot))
    elif source != repr(edits.TIE):
        # The length of a tuple can choose the kernel, as in `F.pad`, and no other one is tried.
        if source.startswith("(") and not left_out and specimen.dtype == "float32":
            yield Contrast("", _condition(tests.IS, slot, source), is_shown=True)
        others = [edits.with_argument(specimen, argument, one) for one in _others(source)]
        yield Contrast(
            f"`{name}={source}`",
            _condition(tests.IS, slot, source),
            [*left_out, *others],
            is_shown=f"argument '{name}'" in error,
        )


def _of_values(
    specimen: Specimen, name: str, tensors: dict[str, Slot], slots: dict[Argument, Slot]
) -> Iterator[Contrast]:
    tensor, slot = specimen.tensors[name], tensors[name]
    shown = f"`{slot['name']}`"
    if name in specimen.floats:
        usual, unusual = edits.ordinary_values(specimen, name), edits.unusual_values(specimen)
        values = unusual.get(name, [])
    else:
        is_mask = tensor["dtype"] == "bool"
        usual = [not tensor["values"][0] if is_mask else 0 for _ in tensor["values"]]
        values = [own for own, other in zip(tensor["values"], usual, strict=True) if own != other]
    plainer = [specimen.with_tensors({name: {**tensor, "values": usual}})]
    distinct = list({repr(value): value for value in values}.values())
    if distinct == [edits.TIE]:
        partners = [tensors[n] for n in tensors if edits.TIE in specimen.tensors[n]["values"]]
        partners += [one for given, one in slots.items() if given.source == repr(edits.TIE)]
        if len(partners) != 2:
            yield Contrast(f"equal values in {shown}", _condition(tests.UNKNOWN, slot), plainer)
        elif partners[0] is slot:
            equal = Condition(test=tests.EQUALS, slots=partners, value="")
            yield Contrast(f"{shown} equal to `{partners[1]['name']}`", equal, plainer)
    elif 0 < len(distinct) < 3 and all(map(edits.is_special, distinct)):
        for value in distinct:
            text = _NAMES.get(repr(value), str(value) if isinstance(value, int) else f"{value:g}")
            holds = _condition(tests.HOLDS, slot, repr(float(value)))
            only = Contrast(
                f"only {text} in {shown}",
                _condition(tests.HOLDS_ONLY, slot, holds["value"]),
                [_diluted(specimen, name, usual[0])],
            )
            is_all = len(distinct) == 1 and len(values) == len(tensor["values"])
            yield Contrast(f"{text} in {shown}", holds, plainer, narrower=only if is_all else None)
    elif values and all(-1 < value < 0 for value in values):
        yield Contrast(f"a negative {shown}", _condition(tests.NEGATIVE, slot), plainer)
    elif values:
        yield Contrast(f"these values in {shown}", _condition(tests.UNKNOWN, slot), plainer)


def _of_shape(specimen: Specimen, name: str, slot: Slot) -> Iterator[Contrast]:
    tensor, shown = specimen.tensors[name], f"`{slot['name']}`"
    shape = tensor["shape"]
    alike = {n: t for n, t in specimen.tensors.items() if len(t["shape"]) == len(shape)}
    batched = [
        specimen.with_tensors({n: {**t, "shape": [1, *t["shape"]]} for n, t in group.items()})
        for group in (alike, {name: tensor}, specimen.tensors)
    ]
    rank = {0: f"a scalar {shown}", 1: f"1 dimension in {shown}"}
    yield Contrast(
        rank.get(len(shape), f"{len(shape)} dimensions in {shown}"),
        _condition(tests.DIMENSIONS, slot, str(len(shape))),
        batched,
        # With an axis in front, a `dim` means another one.
        [specimen.with_tensors({n: {**t, "shape": [*t["shape"], 1]} for n, t in alike.items()})]
        * (not specimen.module and bool(shape)),
    )
    if shape:
        exact = _condition(tests.SHAPE, slot, str(shape))
        yield Contrast(f"{shown} of shape {shape}", exact, [_enlarged(specimen)])
    if (size := math.prod(shape)) > 1:
        yield Contrast(
            f"{size} or more elements in {shown}" * (size >= _LONG),
            _condition(tests.AT_LEAST, slot, str(size)),
            [edits.with_sizes(specimen, {max(shape): 1})],
        )


def _enlarged(specimen: Specimen) -> Specimen:
    sizes = {size: 2 * size for tensor in specimen.tensors.values() for size in tensor["shape"]}
    larger = {}
    for name, tensor in specimen.tensors.items():
        for axis, size in enumerate(tensor["shape"]):
            tensor = resized(tensor, axis, sizes[size]) if size else tensor
        larger[name] = tensor
    ordinary = specimen.floats.keys() - edits.unusual_values(specimen).keys()
    return edits.with_ordinary_values(specimen.with_tensors(larger), *ordinary)


def _diluted(specimen: Specimen, name: str, usual: float) -> Specimen:
    larger = _enlarged(specimen)
    tensor = larger.tensors[name]
    values = tensor["values"][:1] + [usual] * (len(tensor["values"]) - 1)
    return larger.with_tensors({name: {**tensor, "values": values}})


def _scaled(tensor: PlainTensor, factor: float) -> PlainTensor:
    return {**tensor, "values": [round(value * factor, 6) for value in tensor["values"]]}


def _others(source: str) -> list[str]:
    if source in ("True", "False"):
        return [str(source == "False")]
    return [repr(float(source) / 2 or 0.3)] if re.fullmatch(r"-?\d*\.\d+", source) else []


def _condition(test: str, slot: Slot, value: str = "") -> Condition:
    return Condition(test=test, slots=[slot], value=value)


def _slots(specimen: Specimen, api: str) -> dict[Argument, Slot]:
    """The arguments of the API's own calls. The object of a tensor's method has the position -1."""
    is_training, slots = specimen.question in OF_TRAINING, {}
    is_layer = bool(specimen.module) and not is_training
    if receiver := re.match(r"(x\d+)\.", specimen.call):
        slots[Argument("call", -1, None, receiver[1])] = Slot(
            position=0, name="self", of_owner=False
        )
    for part in ("module", "call") if is_layer else ("call" if specimen.call else "module",):
        arguments = [one for one in edits.arguments_of(specimen) if one.part == part]
        names = _places(f"{api}.forward" if is_layer and part == "call" else api, arguments)
        of_owner = (is_layer and part == "module") or bool(_METHOD.search(specimen.call))
        shift = bool(receiver) or api.rpartition(".")[2][:1].isupper()
        for one in arguments:
            index = names.index(one.keyword) if one.keyword in names else one.position
            name = names[index] if index is not None and index < len(names) else one.keyword
            slots[one] = Slot(
                position=None if index is None else index + shift,
                name=name or (f"argument {index + 1}" if index else "input"),
                of_owner=of_owner,
            )
    return slots


def _places(api: str, arguments: Sequence[Argument]) -> list[str]:
    """The names of the positions, in the overload that fits. No tensor is a `dim`."""
    use = Use(
        sum(not one.keyword for one in arguments), [a.keyword for a in arguments if a.keyword]
    )
    fitting = [one.places for one in _signatures(api) if not one.refusal(use)]
    tensors = [one.position for one in arguments if re.fullmatch(r"x\d+", one.source)]
    ranked = sorted(fitting, key=lambda p: "dim" in p and p.index("dim") in tensors)
    return list(ranked[0]) if ranked else []


def _signatures(api: str) -> Sequence[Signature]:
    table = api_table()
    found = (table.look_up(api, release).signatures for release in reversed(table.releases))
    return next(filter(None, found), ())
