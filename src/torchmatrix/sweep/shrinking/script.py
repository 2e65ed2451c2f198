"""A specimen as a script that needs only torch, and prints one result."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.trial import PlainTensor
from torchmatrix.sweep.shrinking import specimen as parts
from torchmatrix.sweep.shrinking.specimen import Specimen

_ASKED = "\0"  # marks a line in which an error is an answer
_STEPS_BEFORE_SAVING = 5
_LONGEST_INLINE = 28
_IMPORTS = {
    "base64.": "import base64",
    "io.": "import io",
    "pickle": "import pickle",
    "inf": "from math import inf",
    "nan": "from math import nan",
    "torch": "import torch",
    "F.": "import torch.nn.functional as F",
    "torch.optim.swa_utils": "import torch.optim.swa_utils",
    "torch.utils.data": "import torch.utils.data",
    "nn.": "from torch import nn",
}
_DRAWS = """\
class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.rand(())

"""


class Script(NamedTuple):
    """Its text, and the numbers of the lines that the question is about."""

    text: str
    decisive: tuple[int, ...]


def script_of(specimen: Specimen, *, is_seeded: bool | None = None) -> Script:
    """By default it seeds only where making the module would move the generator."""
    is_seeded = parts.WEIGHTS in specimen.extras if is_seeded is None else is_seeded
    body = _training if specimen.question in parts.OF_TRAINING else _one_call
    digits = ["torch.set_printoptions(precision=10)"] * (parts.DIGITS in specimen.extras)
    code = _as_written(specimen, "\n".join([*digits, *body(specimen, is_seeded)]))
    imports = [
        statement
        for name, statement in _IMPORTS.items()
        if re.search(rf"(?<![\w.']){re.escape(name)}(?:(?<=\.)|\b)", code) or name == "torch"
    ]
    lines = [*imports, "", *code.splitlines()]
    decisive = tuple(number for number, line in enumerate(lines, start=1) if _ASKED in line)
    return Script("\n".join(lines).replace(_ASKED, "") + "\n", decisive)


def call_text(specimen: Specimen) -> str:
    """The call in one line, with the values of its tensors if they are few."""
    if specimen.question in parts.OF_TRAINING:
        made = specimen.call or specimen.module
        return re.sub(r"torch\.optim\.(\w+\.)?", "", made.replace("[x0]", "parameters"))
    call = specimen.call.replace("module(", f"{specimen.module}(", 1)

    def inline(found: re.Match[str]) -> str:
        tensor = specimen.tensors[found[0]]
        values = repr(_nested(tensor["values"], tensor["shape"]))
        return f"tensor({values})" if 2 < len(values) <= _LONGEST_INLINE else found[0]

    return _as_written(specimen, re.sub(r"\bx\d+\b", inline, call))


def _as_written(specimen: Specimen, code: str) -> str:
    first = "weight" if specimen.question in parts.OF_TRAINING else "x"
    names = {old: f"x{i}" if i > 1 else first for i, old in enumerate(specimen.tensors, start=1)}
    code = re.sub(r"\bx\d+\b", lambda found: names.get(found[0], found[0]), code)
    return code.replace("torch.nn.functional.", "F.").replace("torch.nn.", "nn.")


def _one_call(specimen: Specimen, is_seeded: bool) -> Iterator[str]:
    question, extras, call = specimen.question, specimen.extras, specimen.call
    has_graph = question in words.ABOUT_BACKWARD
    leaves = [name for name, t in specimen.tensors.items() if t["requires_grad"] and has_graph]
    yield from [_DRAWS] * ("Draws()" in call)
    for name, tensor in specimen.tensors.items():
        yield f"{name} = {_tensor(tensor, requires_grad=name in leaves)}"
    yield from ["torch.manual_seed(0)"] * (is_seeded and parts.WEIGHTS not in extras)
    if specimen.module:
        moved = "" if specimen.dtype == "float32" else f".to(torch.{specimen.dtype})"
        yield f"{_ASKED * (not has_graph)}module = {specimen.module}{moved}"
    if parts.WEIGHTS in extras:
        yield "for p in module.parameters():  # the same weights on every release"
        yield "    p.data.copy_(torch.arange(1.0, p.numel() + 1).sin().view(p.shape) / 2)"
        yield from ["torch.manual_seed(0)"] * is_seeded
    if question == words.INPUT_EDITED and leaves:
        yield f"edited = {leaves[0]}.clone()"
        call = re.sub(rf"\b{leaves[0]}\b", "edited", call)
    elif leaves and (parts.CLONED in extras or "inplace=True" in specimen.module + call):
        call = re.sub(rf"\b{leaves[0]}\b", f"{leaves[0]}.clone()", call)
    yield f"{_ASKED * (not has_graph)}y = {call}{specimen.pick}"
    yield from _gradients(specimen, leaves) if has_graph else _outputs(specimen)


def _outputs(specimen: Specimen) -> Iterator[str]:
    shown = "y"
    if parts.EPOCHS in specimen.extras:
        yield f"{_ASKED}epochs = [list(y), list(y)]"
        shown = "epochs"
    elif parts.PARAMETERS in specimen.extras:
        shown = "torch.cat([p.data.flatten() for p in y.parameters()])"
    elif parts.BUFFERS in specimen.extras:
        shown = "list(module.buffers())"
    is_next = specimen.question == words.RANDOM_STATE
    yield "print(torch.rand(2))  # the next draw" if is_next else f"print({shown})"


def _gradients(specimen: Specimen, leaves: list[str]) -> Iterator[str]:
    question, extras = specimen.question, specimen.extras
    gradients = ", ".join(f"{name}.grad" for name in leaves)
    if parts.PARAMETERS in extras:
        gradients = "[p.grad for p in module.parameters()]"
    y = "y.abs()" if parts.MAGNITUDES in extras else "y"
    if parts.WEIGHTED in extras:
        y = f"({y} * torch.arange(1, y.numel() + 1).view(y.shape))"
    yield f"loss = {y}.sum()"
    if parts.COMPARES in extras and leaves:
        yield f"(usual,) = torch.autograd.grad(loss, {leaves[0]}, retain_graph=True)"
        gradients = f'{leaves[0]}.grad, "{words.UNDISTURBED}", usual'
    if question == words.SECOND_DERIVATIVE:
        yield f"first = torch.autograd.grad(loss, [{', '.join(leaves)}], create_graph=True)"
        yield f"loss = {'first[0].sum()' if len(leaves) == 1 else 'sum(map(torch.sum, first))'}"
    elif question == words.SECOND_BACKWARD:
        yield "loss.backward()"
    elif question in (words.INPUT_EDITED, words.OUTPUT_EDITED):
        yield f"{_ASKED}{'edited' if question == words.INPUT_EDITED else 'y'}.add_(-1)"
    yield f"{_ASKED}loss.backward()"
    yield f"print({gradients})"


def _training(specimen: Specimen, _: bool) -> Iterator[str]:
    scheduler, resumes = specimen.call, specimen.resumes
    made = [f"{_ASKED}optimizer = {specimen.module}"]
    made += [f"{_ASKED}scheduler = {scheduler}"] * bool(scheduler)
    yield f"x0 = torch.nn.Parameter({_tensor(specimen.tensors['x0'], requires_grad=False)})"
    if parts.CLOSURE in specimen.extras:
        yield "def closure():\n    x0.grad = x0.data - 1\n    return x0.grad.square().sum() / 2"
    yield from made
    states = "optimizer_state, scheduler_state" if scheduler else "optimizer_state"
    if resumes in (parts.SAVED, parts.REBUILT):
        yield from _loop(specimen, _STEPS_BEFORE_SAVING)
        saved = states.replace("_state", ".state_dict()")
        yield f"{_ASKED}saved = pickle.dumps({f'({saved})' if scheduler else saved})\n"
        yield f"{_ASKED}{states} = pickle.loads(saved)"
        yield from made[: 1 if resumes == parts.REBUILT else None]
    elif resumes:
        yield f'saved = io.BytesIO(base64.b64decode("{resumes}"))'
        yield f"{_ASKED}x0.data, {states} = torch.load(saved, pickle_module=pickle)"
    if resumes:
        yield f"{_ASKED}optimizer.load_state_dict(optimizer_state)"
    if resumes == parts.REBUILT:
        yield f"{_ASKED}scheduler = {scheduler[:-1]}, last_epoch={_STEPS_BEFORE_SAVING - 1})"
    elif resumes and scheduler:
        yield f"{_ASKED}scheduler.load_state_dict(scheduler_state)"
    yield from ["seen = []"] * bool(scheduler)
    yield from _loop(specimen, specimen.steps, is_noted=bool(scheduler))
    yield "print(seen)" if scheduler else "print(x0.data)"


def _loop(specimen: Specimen, steps: int, *, is_noted: bool = False) -> Iterator[str]:
    extras = specimen.extras
    yield f"for step in range({steps}):"
    if is_noted:
        key = "momentum" if parts.MOMENTUM in extras else "lr"
        yield f'    seen.append(optimizer.param_groups[0]["{key}"])'
    if not (specimen.call or parts.CLOSURE in extras):
        gradient = "(x0.data - 1).to_sparse()" if parts.SPARSE in extras else "x0.data - 1"
        yield f"    x0.grad = {gradient}"
    yield f"    {_ASKED}optimizer.step({'closure' * (parts.CLOSURE in extras)})"
    if specimen.call:
        yield f"    {_ASKED}scheduler.step({'1.0' * ('Plateau' in specimen.call.split('(')[0])})"


def _tensor(tensor: PlainTensor, *, requires_grad: bool) -> str:
    values, shape, dtype = tensor["values"], tensor["shape"], tensor["dtype"]
    is_implied = dtype == "float32" or (dtype in ("int64", "bool") and bool(values))
    options = f", dtype=torch.{dtype}" * (not is_implied) + ", requires_grad=True" * requires_grad
    values = list(map(float, values)) if "float" in dtype else values
    if not values:
        return f"torch.empty({tuple(shape)}{options})"
    if len(values) > 3 and len(set(map(repr, values))) == 1:
        return f"torch.full({tuple(shape)}, {values[0]!r}{options})"
    return f"torch.tensor({_nested(values, shape)!r}{options})"


def _nested(values: list[float], shape: list[int]) -> Any:
    if not shape:
        return values[0]
    size = math.prod(shape[1:])
    return [_nested(values[i * size : (i + 1) * size], shape[1:]) for i in range(shape[0])]
