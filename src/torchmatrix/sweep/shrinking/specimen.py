"""A call in the form that shrinking edits, and the ones that a trial gives to start from."""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.trial import PlainTensor, Trial

# What a script does only if the change needs it.
WEIGHTS, PARAMETERS, DIGITS, CLOSURE = "weights", "parameters", "digits", "closure"
WEIGHTED, MAGNITUDES, COMPARES, SPARSE = "weighted", "magnitudes", "compares", "sparse"
BUFFERS, MOMENTUM, EPOCHS, CLONED = "buffers", "momentum", "epochs", "cloned"
SAVED, REBUILT = "saved", "rebuilt"
OF_TRAINING = (words.TRAJECTORY, words.SCHEDULE, words.RESUMED)
HALVES = ("bfloat16", "float16")
_STEPS = 12
_WEIGHT = PlainTensor(
    values=[0.5, -1.0, 2.0, 0.25], shape=[2, 2], dtype="float64", requires_grad=False
)
_BLANK = re.compile(r"blank\((\d+), (\d+)(?:, dtype='(\w+)')?\)")


@dataclass(frozen=True)
class Specimen:
    """One question about one call. Its tensors are the names `x0`, `x1` and so on."""

    question: str
    call: str  # in training it makes the scheduler, if there is one
    module: str = ""  # what makes the module, or the optimiser
    tensors: Mapping[str, PlainTensor] = field(default_factory=dict)
    extras: frozenset[str] = frozenset()
    pick: str = ""  # such as `[0]`, if the call has several outputs
    steps: int = 0
    resumes: str = ""  # SAVED, REBUILT, or the checkpoint of an older release

    @property
    def dtype(self) -> str:
        """That of the least precise numbers in it."""
        text = " ".join([self.call, *(f"torch.{t['dtype']}" for t in self.tensors.values())])
        return next((d for d in (*HALVES, "float32", "float64") if f"torch.{d}" in text), "float32")

    @property
    def floats(self) -> dict[str, PlainTensor]:
        return {name: t for name, t in self.tensors.items() if "float" in t["dtype"]}

    def with_tensors(self, edited: Mapping[str, PlainTensor]) -> "Specimen":
        return replace(self, tensors={**self.tensors, **edited})

    def with_extras(self, *extras: str) -> "Specimen":
        return replace(self, extras=self.extras.union(extras))

    def with_source(self, part: str, source: str) -> "Specimen":
        """`part` is `call` or `module`. Tensors that nothing names any more are dropped."""
        edited = replace(self, call=source) if part == "call" else replace(self, module=source)
        used = set(re.findall(r"\bx\d+\b", f"{edited.module} {edited.call}"))
        return replace(edited, tensors={n: t for n, t in self.tensors.items() if n in used})


def specimens_of(trial: Trial, question: str) -> list[Specimen]:
    """The trial with none of the probe's helpers, as one specimen for each call in it."""
    if question in OF_TRAINING:
        return [_of_training(trial["call"], question)]
    call = re.sub(r"(?<![\w.])F\.", "torch.nn.functional.", trial["call"])
    call = re.sub(r"(?<![\w.])nn\.", "torch.nn.", call)
    call = re.sub(r"\bw\b", "x1", re.sub(r"\bx\b", "x0", call))
    tensors = {{"x": "x0", "w": "x1"}.get(n, n): t for n, t in trial.get("tensors", {}).items()}
    specimen = Specimen(question, call, _plain(trial.get("module", "")), tensors)
    if question in (words.DRAW, words.RANDOM_STATE):
        specimen = _of_draw(specimen)
    specimen = specimen.with_extras(WEIGHTS) if specimen.module else specimen
    return [specimen.with_source("call", one) for one in _each_call(specimen.call)]


def ways_to_look(specimen: Specimen) -> Iterator[Specimen]:
    """A trial looks at all outputs and gradients at once. One of these looks at the right ones."""
    ways: list[tuple[str, ...]] = [(DIGITS,)]
    picks = []
    if specimen.question in OF_TRAINING:
        ways += [(MOMENTUM,), (CLOSURE,)]
    elif specimen.question == words.OUTPUT:
        ways += [(BUFFERS,), (BUFFERS, DIGITS)] if specimen.module else []
    elif specimen.question in words.ABOUT_BACKWARD:
        ways += [(WEIGHTED,), (MAGNITUDES,), (CLONED,), (WEIGHTED, DIGITS)]
        ways += [(PARAMETERS,), (PARAMETERS, WEIGHTED)] if specimen.module else []
        picks = ["[0]", "[1]", "[2]"]
    yield from (specimen.with_extras(*way) for way in ways)
    yield from (replace(specimen.with_extras(*w), pick=p) for p in picks for w in [(), *ways[1:4]])
    if WEIGHTS in specimen.extras:  # a lazy module has none to set
        yield replace(specimen, extras=specimen.extras - {WEIGHTS})


def _of_training(call: str, question: str) -> Specimen:
    calls = [node for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Call)]
    trainings = [node for node in calls if ast.unparse(node.func) == "Training"]
    made = [
        re.sub(r"\b(?:optimizer=)?o\b", "optimizer", re.sub(r"\b(params=)?p\b", "[x0]", source))
        for maker in max(trainings, key=lambda node: len(node.args)).args
        for source in [ast.unparse(maker).partition(": ")[2]]
    ]
    older = re.search(r"\.resumed\('([^']+)'\)", call)
    resumes = older[1] if older else REBUILT if "last_epoch=" in call else SAVED
    return Specimen(
        question,
        "".join(made[1:]),
        made[0],
        {"x0": {**_WEIGHT, "values": [*_WEIGHT["values"], 0, 1.5], "shape": [3, 2]}}
        if older
        else {"x0": _WEIGHT},
        frozenset([SPARSE] if "sparse=True" in call else []),
        steps=_STEPS,
        resumes=resumes if question == words.RESUMED else "",
    )


def _of_draw(specimen: Specimen) -> Specimen:
    call = specimen.call.replace("generator()", "torch.Generator().manual_seed(1)")
    if blank := _BLANK.search(call):
        shape, dtype = [int(blank[1]), int(blank[2])], blank[3] or "float32"
        size = math.prod(shape)
        call = _BLANK.sub("x0", call).replace("x0.shape", str(tuple(shape)))
        call = call.replace("x0.dtype", f"torch.{dtype}").replace("x0.numel()", str(size))
        halves = PlainTensor(values=[0.5] * size, shape=shape, dtype=dtype, requires_grad=False)
        specimen = specimen.with_tensors({"x0": halves})
    if helper := re.fullmatch(r"(two_epochs|weights_of)\((.*)\)", call):
        call = helper[2]
        specimen = specimen.with_extras(EPOCHS if helper[1] == "two_epochs" else PARAMETERS)
    return replace(specimen, call=call)


def _each_call(source: str) -> list[str]:
    """`[f(n) for n in (1, 2)]` is `f(1)` and `f(2)`."""
    tree = ast.parse(source, mode="eval").body
    if not isinstance(tree, ast.ListComp):
        return [_plain(source)]
    calls = [ast.unparse(tree.elt)]
    for loop in tree.generators:
        name, values = ast.unparse(loop.target), ast.iter_child_nodes(loop.iter)
        choices = [ast.unparse(value) for value in values if isinstance(value, ast.expr)]
        calls = [re.sub(rf"\b{name}\b", choice, call) for call in calls for choice in choices]
    return calls


def _plain(source: str) -> str:
    return source and ast.unparse(ast.parse(source))
