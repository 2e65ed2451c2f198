"""What a script prints of torch itself: its version, and the `repr` of its objects.

A `repr` is read as values by name. Two are the same if no number or flag differs under a name that
both have, so a new option of an optimiser, or `(0-1): 2 x Linear(...)`, is only wording.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.usercode.runs.output import same_line
from torchmatrix.usercode.runs.script_run import ScriptRun

_ARGUMENTS = r"\((?:[^()\n]|\([^()\n]*\))*\)"
_LAYERS = (
    r"(?:Lazy)?(?:Linear|Bilinear|Conv(?:Transpose)?\dd|(?:Batch|Instance)Norm\dd|(?:Layer|Group|RMS)Norm"
    r"|Embedding(?:Bag)?|(?:Adaptive)?(?:Max|Avg|LP)Pool\dd|Dropout(?:\dd)?|\w{0,5}(?:ReLU6?|ELU)|SiLU"
    r"|Softplus|(?:Log)?Softmax|Upsample|Flatten|LSTM|GRU|RNN|\w+Pad\dd)"
)
_REPR = re.compile(
    r"(?P<optimiser>\b\w+ \(\nParameter Group 0\n(?:(?:Parameter Group \d+|\w+: .*)\n)*\))"
    r"|(?P<module>\b\w+\(\n(?=(?:.*=.*\n)?\([\w-]+\): ))"
    rf"|(?P<layer>\b{_LAYERS}{_ARGUMENTS})"
    r"|(?P<state>\{(?=[^{}\n]*'(?:last_epoch|amsgrad|dampening|initial_lr)': )[^{}\n]*\})"
    r"|(?<=grad_fn=)<[\w:<>]+>|<torch\.[\w.]+ object at 0x\w+>"
)
_CHILD = re.compile(r"\((?:(?P<first>\d+)-(?P<last>\d+)|(?P<name>\w+))\): (?:\d+ x )?(?P<rest>.*)")
_ARGUMENT = re.compile(r"(?:'?(\w+)'?(?:=|: ))?(\([^()]*\)|\[[^\[\]]*\]|[^\s,()][^,()]*)")
_VALUE = re.compile(r"(?:tensor)?[(\[]*(?:[-+]?(?:\d|inf\b|nan\b)|True|False)")
_MOST_REPEATED = 10_000


class _Repr(NamedTuple):
    start: int
    end: int
    values: dict[str, str]


def without_version(lines: list[str], run: ScriptRun) -> list[str]:
    version = re.compile(rf"(?<![\d.]){re.escape(run.build.version)}(\+[\w.]+)?(?!\.?\d)")
    return [version.sub("<torch>", line) for line in lines]


def in_same_words(old: list[str], new: list[str]) -> list[str]:
    """`new`, with the `repr` that `old` has for each object that is the same."""
    before, after = "\n".join(old), "\n".join(new)
    if before == after:
        return new
    pieces, done = [], 0
    for one, other in zip(_reprs(before), _reprs(after), strict=False):
        shared = one.values.keys() & other.values.keys()
        if all(_is_same(one.values[name], other.values[name]) for name in shared):
            pieces += [after[done : other.start], before[one.start : one.end]]
            done = other.end
    return "".join([*pieces, after[done:]]).split("\n") if pieces else new


def _is_same(one: str, other: str) -> bool:
    """`2` may become `2.0`, `(2, 2)` or `[2, 2]`."""
    first, second = (
        [f"{x}.0" if x.isdecimal() else x for x in re.findall(r"[\w.+-]+", text) if x != "tensor"]
        for text in (one, other)
    )
    first, second = (x[:1] if len(set(x)) == 1 else x for x in (first, second))
    return same_line(" ".join(first), " ".join(second))


def _reprs(text: str) -> Iterator[_Repr]:
    end = 0
    while found := _REPR.search(text, end):
        end, values = found.end(), {}
        if found["optimiser"]:
            groups = enumerate(found[0].split("Parameter Group"))
            pairs = ((n, line.partition(": ")) for n, one in groups for line in one.split("\n"))
            values = {f"{n}.{name}": value for n, (name, _, value) in pairs}
        elif found["module"]:
            end, values = _module(text, end)
        elif found["layer"] or found["state"]:
            values = _arguments(found[0].partition("(" if found["layer"] else "{")[2][:-1])
        yield _Repr(found.start(), end, {k: v for k, v in values.items() if _VALUE.match(v)})


def _module(text: str, start: int) -> tuple[int, dict[str, str]]:
    """Where the tree of modules that begins at `start` ends, and the arguments of each."""
    values: dict[str, str] = {}
    above, end = [[""]], start  # for each open bracket, the modules that it stands for
    while above and end < len(text):
        stop = text.find("\n", end)
        line = text[end : stop if stop >= 0 else None]
        if line.startswith(")"):
            above.pop()
            if not above:
                return end + 1, values
        else:
            paths, arguments = above[-1], line
            if child := _CHILD.fullmatch(line):
                first, last = int(child["first"] or 0), int(child["last"] or 0)
                names = [child["name"]] if child["name"] else range(first, last + 1)
                paths = [f"{p}.{name}" for p in paths for name in names[:_MOST_REPEATED]]
                arguments = child["rest"].partition("(")[2]
                above += [paths] if line.endswith("(") else []
            own = _arguments(arguments)
            values |= {f"{path}.{name}": value for path in paths for name, value in own.items()}
        end += len(line) + 1
    return start, {}  # it never closes, so it is no module


def _arguments(text: str) -> dict[str, str]:
    return {name or str(n): value for n, (name, value) in enumerate(_ARGUMENT.findall(text))}
