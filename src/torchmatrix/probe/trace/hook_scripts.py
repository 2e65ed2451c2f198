"""The calls around a hook as a script that needs only torch, with made-up values.

What a hook does depends on the graph around it. So the program's calls become statements on
variables, and an *excerpt* holds those within a few shared variables of one that has the hook.
"""

from __future__ import annotations

import itertools
import re
import textwrap
from typing import Any, Iterator, NamedTuple

import torch

from torchmatrix.probe.trace.shrinking import decorated, patterned
from torchmatrix.probe.trace.trials import PLACEHOLDER

_DISTANCES = (0, 1, 2, 3, 5, 8)
_MOST_CENTRES = 8
_MOST_STATEMENTS = 40
_SAVED_TENSORS = "__init__"  # how a pack hook is registered
_FILL = """\
for parameter in {}.parameters():
    parameter.data = torch.arange(float(parameter.numel())).cos().view_as(parameter)"""


class _Statement(NamedTuple):
    number: int  # its index in the record
    text: str
    reads: list[str]
    makes: list[str]
    is_backward: bool


class _Hook(NamedTuple):
    after: int  # the index of the last call before it was registered
    variable: str
    text: str


class HookScripts:
    """`question` has the `step`, the lines that register the `hooks`, and an `argument` or ""."""

    def __init__(self, entries: list[dict[str, Any]], question: dict[str, Any]) -> None:
        self._question = question
        self._statements: list[_Statement] = []
        self._hooks: list[_Hook] = []
        self._variables: dict[int, str] = {}  # by id. A new result may have that of a freed one
        self._definitions: dict[str, str] = {}  # for where no statement of an excerpt makes it
        self._in_graph: set[str] = set()
        self._numbers = itertools.count(1)
        self._registrations = [
            e for e in entries if "registers" in e and e["at"] in question["hooks"]
        ]
        # With no optimiser, a graph is built in the step before its backward pass.
        steps = question["step"] - 1, question["step"]
        calls = [e for e in entries if e.get("wiring") and e["step"] in steps]
        for entry in sorted(calls + self._registrations, key=_moment):
            if "registers" not in entry:
                self._add_call(entry)
            elif entry["registers"] != _SAVED_TENSORS:
                self._add_hook(entry, self._variable_for(entry["on"]))

    def shortest_first(self) -> list[str]:
        excerpts = (self._around(c, distance) for c in self._centres() for distance in _DISTANCES)
        scripts = {self._written(some) for some in excerpts if len(some) <= _MOST_STATEMENTS}
        return sorted(scripts, key=lambda script: (len(script), script))

    def _variable_for(self, identity: int) -> str:
        if identity not in self._variables:
            self._variables[identity] = f"x{next(self._numbers)}"
        return self._variables[identity]

    def _define(self, identity: int, about: dict[str, Any], *, is_leaf: bool) -> str:
        name = self._variable_for(identity)
        if about.get("tensor") and name not in self._definitions:
            dtype = getattr(torch, about["dtype"][len("torch.") :])
            text = patterned(torch.ones((), dtype=dtype).expand(about["shape"]))
            # Each has its own phase, so that a hook can tell one from another.
            text = text.replace(".cos()", f".add({5 * len(self._definitions)}).cos()")
            is_inner = about["requires_grad"] and not is_leaf
            text = decorated(text, about, False) + (".clone()" if is_inner else "")
            self._definitions[name] = f"{name} = {text}"
        if about["requires_grad"]:
            self._in_graph.add(name)
        return name

    def _add_call(self, record: dict[str, Any]) -> None:
        wiring, effects = record["wiring"], record["effects"]
        source = wiring.get("source") or record["source"]
        if record["kind"] == "forward" and not source:
            return  # the calls inside it make its result
        given = {
            path: self._define(identity, record["inputs"][path], is_leaf=True)
            for path, identity in wiring["given"].items()
        }
        made = {}
        for path, identity in wiring["made"].items():
            if path in effects and identity not in wiring["given"].values():
                self._variables.pop(identity, None)
                made[path] = self._define(identity, effects[path], is_leaf=not given)
        # Other random numbers would pass for other arguments.
        is_random = any(isinstance(one, dict) and "generator" in one for one in effects.values())
        is_misleading = is_random and self._question["aspect"] == "value"
        is_computed = source and (record["kind"] == "forward" or not source["role"])
        if given and is_computed and not is_misleading:
            names = {"module": self._layer_of(record)} if record["kind"] == "forward" else {}
            text = _statement(source, names, given, made)
            reads, is_backward = [*given.values(), *names.values()], record["kind"] == "backward"
            self._statements.append(
                _Statement(record["index"], text, reads, [*made.values()], is_backward)
            )

    def _layer_of(self, record: dict[str, Any]) -> str:
        wiring = record["wiring"]
        name = self._variable_for(wiring["layer"])
        if name not in self._definitions:
            made = f"{name} = {record['source']['made']}"
            made += "" if record["inputs"]["module.training"] else ".eval()"
            fills = self._question["argument"] and "parameters[0]" in record["inputs"]
            self._definitions[name] = f"{made}\n{_FILL.format(name)}" if fills else made
            inner = {identity: path for identity, path in wiring["hooked"] if path}
            for entry in (entry for entry in self._registrations if entry["on"] in inner):
                self._add_hook(entry, name, re.sub(r"\.(\d+)\b", r"[\1]", f".{inner[entry['on']]}"))
        return name

    def _add_hook(self, entry: dict[str, Any], variable: str, path: str = "") -> None:
        hook = self._stand_in(entry)
        options = "".join(f", {name}={value}" for name, value in entry["options"].items())
        text = f"{variable}{path}.{entry['registers']}({hook}{options})"
        self._hooks.append(_Hook(entry["after"], variable, text))

    def _stand_in(self, entry: dict[str, Any]) -> str:
        if self._question["argument"]:
            return "lambda *arguments: calls.append(arguments)"
        return f"lambda *_: calls.append('hook {self._question['hooks'].index(entry['at']) + 1}')"

    def _centres(self) -> list[_Statement]:
        hooked = {hook.variable for hook in self._hooks}
        starts = [e["after"] for e in self._registrations if e["registers"] == _SAVED_TENSORS]
        return [
            one
            for one in self._statements
            if hooked & {*one.reads, *one.makes}
            or (starts and one.number > starts[0] and self._in_graph & {*one.makes})
        ][:_MOST_CENTRES]

    def _around(self, centre: _Statement, distance: int) -> list[_Statement]:
        kept = [centre]
        for _ in range(distance):
            variables = {name for one in kept for name in one.reads + one.makes}
            kept = [one for one in self._statements if variables & {*one.reads, *one.makes}]
        return kept

    def _written(self, excerpt: list[_Statement]) -> str:
        lines, known, waiting = [], set(), list(self._hooks)

        def register_before(index: float) -> None:
            for hook in [h for h in waiting if h.variable in known and h.after < index]:
                waiting.remove(hook)
                lines.append(hook.text)

        for statement in excerpt:
            new = [name for name in dict.fromkeys(statement.reads) if name not in known]
            lines += [self._definitions.get(name, "") for name in new]
            known.update(new)
            register_before(statement.number)
            lines.append(statement.text)
            known.update(statement.makes)
        passes = [one for one in self._statements if one.is_backward]
        ends = [name for one in excerpt for name in one.makes or one.reads[:1]]
        ends = [name for name in ends if name in self._in_graph]
        if passes and ends and not any(one.is_backward for one in excerpt):
            register_before(passes[-1].number)
            lines.append(f"{ends[-1]}.sum().backward()")
        return _renumbered("\n".join(["calls = []", self._packing(lines), *self._showing()]))

    def _packing(self, lines: list[str]) -> str:
        for entry in self._registrations:
            if entry["registers"] == _SAVED_TENSORS:
                note = "(x,)" if self._question["argument"] else "'pack'"
                hooks = f"lambda x: calls.append({note}) or x.detach(), lambda x: x"
                body = textwrap.indent("\n".join(lines), "    ")
                return f"with torch.autograd.graph.saved_tensors_hooks({hooks}):\n{body}"
        return "\n".join(lines)

    def _showing(self) -> Iterator[str]:
        if not (path := self._question["argument"]):
            yield "show('hooks that fired', calls)"
            return
        is_on_module = any(entry["is_on_module"] for entry in self._registrations)
        shown = f"arguments[{ord(path[0]) - ord('a') + is_on_module}]{path[1:]}"
        shown = f"len({shown.rpartition('[')[0]})" if self._question["is_absent"] else shown
        shown += ".shape" if self._question["aspect"] == "shape" else ""
        yield "for number, arguments in enumerate(calls, start=1):"
        yield f'    show(f"in call {{number}}, {shown}", {shown})'


def registration_in(script: str) -> str:
    """The name of the call that registers its hook."""
    return str(re.findall(r"\w*register_\w*hook|saved_tensors_hooks", script)[0])


def _moment(entry: dict[str, Any]) -> float:
    return float(entry["after"] + 0.5 if "registers" in entry else entry["index"])


def _statement(
    source: dict[str, Any], names: dict[str, str], given: dict[str, str], made: dict[str, str]
) -> str:
    """The call in one line, on the variables that it is `given`."""
    texts = dict(names)
    for name, _, text in (line.partition(" = ") for line in source["setup"]):
        texts[name] = texts.get(text) or PLACEHOLDER.sub(lambda x: given.get(x[1], "None"), text)
    call = re.sub(r"(?<![\w.'])\w+(?![\w='])", lambda x: texts.get(x[0], x[0]), source["call"])
    lines = [f"{made.get('result', 'result')} = {call}" if made else call]
    lines += [f"{name} = {path}" for path, name in made.items() if path != "result"]
    if source["has_grad"]:
        return "\n".join(lines)
    return "\n    ".join(["with torch.no_grad():", *lines])


def _renumbered(script: str) -> str:
    """So that excerpts which differ only in the names of their variables are one."""
    numbers: dict[str, int] = {}
    return re.sub(r"\bx\d+\b", lambda x: f"x{numbers.setdefault(x[0], len(numbers) + 1)}", script)
