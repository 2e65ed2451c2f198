"""A recorded call as a program of its own, which shows one of its effects."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Callable, Iterator

# How a tensor is written, given its path.
Writer = Callable[[str], str]

_PARAMETER = re.compile(r"parameters\[(\d+)\]")
_LAST_KEY = re.compile(r"(result.*)\[('[^']*')\]")
PLACEHOLDER = re.compile(r"«(.*?)»")
_SHOWN = {aspect: f"{{}}.{aspect}" for aspect in ("shape", "dtype", "layout", "requires_grad")}
_SHOWN.update({"class": "type({}).__name__", "trainable": "{}.requires_grad"})


@dataclass
class Trial:
    """One question about one recorded call."""

    record: dict[str, Any]
    question: str  # effect, gradient, second derivative, second backward or overwrite
    path: str = "result"  # the effect to show, or the tensor to overwrite
    aspect: str = "value"
    other: str = ""  # the input that the effect may share memory with
    is_at_pole: bool = False  # where the result is zero its gradient is infinite, as before a root

    @property
    def tensors(self) -> dict[str, dict[str, Any]]:
        inputs = self.record["inputs"].items()
        return {
            path: about for path, about in inputs if isinstance(about, dict) and about.get("tensor")
        }

    @property
    def outputs(self) -> list[str]:
        """The paths of the effects that have a gradient."""
        effects = self.record["effects"].items()
        paths = [
            p for p, about in effects if isinstance(about, dict) and about.get("requires_grad")
        ]
        return [path for path in paths if path.startswith("result")] or paths

    def statements(self, write: Writer, *, one_parameter: bool = False) -> str:
        """The program. It calls `show(name, value)`."""
        source = self.record["source"]
        only = _PARAMETER.search(self.path) if one_parameter else None
        lines = ["torch.manual_seed(0)"]
        if source["role"] in ("module", "optimizer") and self.record["kind"] != "constructor":
            lines += self._owner(only and only[0])
        lines += source["setup"]
        lines += self._effect() if self.question == "effect" else self._backward()
        return PLACEHOLDER.sub(lambda found: write(found[1]), "\n".join(lines))

    def _owner(self, only: str | None) -> Iterator[str]:
        source, inputs = self.record["source"], self.record["inputs"]
        paths = [path for path in inputs if not only or only in path]
        numbers = [int(found[1]) for found in map(_PARAMETER.fullmatch, paths) if found]
        if source.get("made") and not only:
            yield f"module = {source['made']}.train({inputs['module.training']})"
            yield "parameters, buffers = list(module.parameters()), list(module.buffers())"
            states = [path for path in paths if re.fullmatch(r"(parameters|buffers)\[\d+\]", path)]
            yield from (f"{path}.data = «{path}»" for path in states)
            frozen = (p for p in states if _PARAMETER.match(p) and not inputs[p]["requires_grad"])
            yield from (f"{path}.requires_grad_(False)" for path in frozen)
        else:
            made = (f"{n}: torch.nn.Parameter(«parameters[{n}]»)" for n in numbers)
            yield f"parameters = {{{', '.join(made)}}}"
            if source["role"] == "module":
                yield "module = torch.nn.ParameterList(parameters.values())"
            else:
                yield f"optimizer = {_optimizer(source, numbers)}"
        state = [path for path in paths if path.startswith("optimizer.state[")]
        for path in [p for p in paths if p.endswith(".grad") and inputs[p]] + state:
            yield f"{path} = " + (
                f"«{path}»" if isinstance(inputs[path], dict) else repr(inputs[path])
            )
        if state:
            yield "optimizer.load_state_dict(optimizer.state_dict())  # in this release's own form"

    def _call(self) -> Iterator[str]:
        source = self.record["source"]
        contexts = [] if source.get("has_grad", True) else ["torch.no_grad()"]
        if source.get("autocast"):
            contexts.append(f"torch.autocast('cpu', dtype={source['autocast']})")
        target = (
            source["role"]
            if self.record["kind"] == "constructor" and "has_grad" in source
            else None
        )
        statement = f"{target or 'result'} = {source['call']}"
        yield f"with {', '.join(contexts)}:\n    {statement}" if contexts else statement
        if target == "module" or (source.get("made") and self.aspect == "trainable"):
            yield "parameters, buffers = list(module.parameters()), list(module.buffers())"

    def _effect(self) -> Iterator[str]:
        yield from self._gradients_of_arguments()
        yield from self._unshared(self.record["effects"])
        yield from self._call()
        path, role = self.path, self.record["source"]["role"]
        if role in ("loader", "scheduler"):
            yield f"show({'batches' if role == 'loader' else 'learning rates'!r}, result)"
        if self.aspect == "random" and path != "loader.generator":
            yield f"show('the next random number', torch.rand(1, generator={path}))"
        elif self.aspect == "sharing":
            yield f"show('shares memory', {path}.data_ptr() == {self.other}.data_ptr())"
        elif self.aspect == "error":
            yield "show('raises', None)"
        elif self.aspect == "presence" and (key := _LAST_KEY.fullmatch(path)):
            yield f"show({f'{key[2]} in {key[1]}'!r}, {key[2]} in {key[1]})"
        elif role not in ("loader", "scheduler"):
            shown = _SHOWN.get(self.aspect, "{}").format(path)
            yield f"show({shown!r}, {shown})"

    def _backward(self) -> Iterator[str]:
        inputs = [path for path, about in self.tensors.items() if about["requires_grad"]]
        yield f"inputs = [{', '.join(inputs)}]"
        yield from self._unshared([*self.record["effects"], self.path])
        yield from self._call()
        weights = "torch.linspace(1, 2, {0}.numel()).view({0}.shape)"
        weights = "{0}.detach().reciprocal()" if self.is_at_pole else weights
        weighted = (f"({path} * {weights.format(path)}).sum()" for path in self.outputs)
        yield f"loss = {' + '.join(weighted)}"
        backward = "torch.autograd.grad(loss, inputs, allow_unused=True"
        if self.question == "overwrite":
            yield f"{self.path}.detach().mul_(2)"
        elif self.question == "second backward":
            yield f"{backward})"
        elif self.question == "second derivative":
            yield f"gradients = {backward}, create_graph=True)"
            yield "loss = sum((g + g * g).sum() for g in gradients if g is not None)"
            yield "loss = loss + 0 * sum(x.sum() for x in inputs)  # a gradient can be a constant"
        yield f"gradients = {backward})"
        for index, path in enumerate(inputs):
            name = "second derivative" if self.question == "second derivative" else "gradient"
            yield f"show({f'{name} for {path}'!r}, gradients[{index}])"

    def _gradients_of_arguments(self) -> Iterator[str]:
        if not self.record["source"]["role"]:
            yield from (f"{path} = «{path}»" for path in self.tensors if path.endswith(".grad"))

    def _unshared(self, edited: Any) -> Iterator[str]:
        """A leaf that needs a gradient cannot be edited in place, and a copy of it can."""
        for path in dict.fromkeys(edited):
            if path.isidentifier() and self.tensors.get(path, {}).get("requires_grad"):
                yield f"{path} = {path}.clone()"


def _optimizer(source: dict[str, Any], numbers: list[int]) -> str:
    groups, start = [], 0
    for size, options in source["groups"]:
        members = [f"parameters[{n}]" for n in numbers if start <= n < start + size]
        start += size
        if members:
            groups.append((", ".join(members), options))
    if len(groups) == 1:
        return f"{source['class']}([{groups[0][0]}], {groups[0][1]})"
    listed = ", ".join(f"dict(params=[{members}], {options})" for members, options in groups)
    return f"{source['class']}([{listed}], {groups[0][1]})"
