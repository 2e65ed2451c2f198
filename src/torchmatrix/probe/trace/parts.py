"""The values that a call can read or change.

Each value has a *path*, which is the Python expression for it in a reproducer: `result[0]`,
`parameters[2].grad`, `optimizer.param_groups[0]['lr']`.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import operator
import sys
from typing import Any, Callable, Dict, Iterator, NamedTuple

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.frames import is_torchs
from torchmatrix.probe.intercept.names import parameters_of
from torchmatrix.probe.intercept.values import is_wrapper

RANDOM_STATE = "torch.default_generator"
GRAD_MODE = "torch.is_grad_enabled()"
_PLAIN = (type(None), bool, int, float, str)
_LONGEST_LIST = 64  # a longer one of plain values is one value
_MOST_PARTS = 20_000
_DEEPEST = 6


class Part(NamedTuple):
    """A tensor, a generator or a plain value, with a way to replace it where there is one."""

    value: Any
    put: Callable[[Any], object] | None = None
    owner: Any = None  # the parameter whose gradient or optimiser state it is


Parts = Dict[str, Part]


def owner_of(call: Call) -> Any:
    return None if call.kind in ("function", "compiled") else call.owner


def roots_of(call: Call) -> dict[str, Any]:
    """The arguments, by the names that they have in a reproducer."""
    names = [*"abcdefgh", *(f"argument{n}" for n in range(8, len(call.arguments)))]
    names = [f"{name}_" if name in call.keywords else name for name in names]
    if role := role_of(owner_of(call)):
        names.insert(0, role)
    return {**dict(zip(names, call.arguments)), **call.keywords}


def has_state(call: Call) -> bool:
    """Whether it can change more than the tensors whose version it raises."""
    is_about_gradients = call.kind == "backward" or call.name.startswith("torch.nn.utils.")
    return is_about_gradients or call.name.endswith(".data=") or any(map(role_of, call.arguments))


def parts_of(call: Call, *, is_before: bool = False) -> Parts:
    walk = _Walk(call)
    if call.name not in ("torch.load", "torch.save"):  # a file's name says nothing of it
        for index, (path, value) in enumerate(roots_of(call).items()):
            if not (is_before and call.kind == "constructor" and index == 0):
                walk.add(path, value)
    for name, leaf in call.leaves.items():
        walk.add_gradient(name, leaf)
    walk.parts[RANDOM_STATE] = Part(torch.default_generator)
    if call.kind in ("function", "method", "forward", "compiled") and not call.is_torchs:
        walk.parts[GRAD_MODE] = Part(torch.is_grad_enabled())
    return walk.parts


def parts_of_result(call: Call, result: Any) -> Parts:
    walk = _Walk(call)
    if not role_of(result):  # `to()` and `train()` return their module
        walk.add("result", result)
    elif role_of(result) == "module" and not any(result is one for one in call.arguments):
        for index, module in enumerate(torch.nn.Module.modules(result)):
            walk.parts[f"list(result.modules())[{index}].training"] = Part(module.training)
        for index, parameter in enumerate(torch.nn.Module.parameters(result)):
            walk.parts[f"list(result.parameters())[{index}]"] = Part(parameter)
    if not call.is_torchs and call.kind != "hook":
        walk.parts.update(dict.fromkeys(_traits_of(call, result), Part(True)))
    return walk.parts


def _traits_of(call: Call, result: Any) -> Iterator[str]:
    """What is true of a result besides its numbers. A build that lacks one differs in structure."""
    is_programs = call.kind == "forward" or call.name.endswith("DataLoader.__next__")
    if is_programs and not torch.is_tensor(result):
        yield f"type(result).__name__ == {type(result).__name__!r}"
    if not torch.is_tensor(result):
        return
    given = {path: value for path, value in roots_of(call).items() if torch.is_tensor(value)}
    same = [f"result is {path}" for path, value in given.items() if value is result]
    yield from same[:1]
    if not same:
        yield from (f"hasattr(result, {name!r})" for name in vars(result) if name[0] != "_")
    if _is_strided_apart(result) and not any(map(_is_strided_apart, given.values())):
        yield "not result.is_contiguous()"


def _is_strided_apart(tensor: Any) -> bool:
    is_dense = tensor.layout == torch.strided and not getattr(tensor, "is_nested", False)
    return is_dense and not is_wrapper(tensor) and not tensor.is_contiguous()


def role_of(value: Any) -> str | None:
    if isinstance(value, torch.nn.Module):
        return "module"
    if isinstance(value, torch.optim.Optimizer):
        return "optimizer"
    if isinstance(
        value, (torch.utils.data.DataLoader, torch.utils.data.dataloader._BaseDataLoaderIter)
    ):
        return "loader"
    is_scheduler = any(
        kind.__module__ == "torch.optim.lr_scheduler" for kind in type(value).__mro__
    )
    return "scheduler" if is_scheduler else None


def is_scripted(module: Any) -> bool:
    return isinstance(module, getattr(torch.jit, "ScriptModule", ()))  # torch is removing it


def is_layer(module: Any) -> bool:
    """Whether torch wrote all of this module's forward pass, or runs it as TorchScript."""
    if is_scripted(module):
        return True
    return is_torchs(type(module).forward.__module__) and not isinstance(
        module,
        (torch.nn.Sequential, torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel),
    )


def arguments_of(distribution: Any) -> dict[str, Any]:
    given = {k: v for k, v in vars(distribution).items() if k in distribution.arg_constraints}
    for name in () if given else distribution.arg_constraints:  # it wraps another, as Beta does
        if type(inspect.getattr_static(distribution, name, None)) is property:
            given[name] = getattr(distribution, name)
    if "_param" in vars(distribution):  # it has `probs` and `logits`, and was given one of them
        return {
            k: v
            for k, v in given.items()
            if v is distribution._param or k not in ("probs", "logits")
        }
    return given


class _Walk:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.parts: Parts = {}

    def add(
        self, path: str, value: Any, put: Any = None, owner: Any = None, depth: int = 0
    ) -> None:
        if len(self.parts) > _MOST_PARTS or depth > _DEEPEST:
            return
        if isinstance(value, torch.Tensor):
            self.parts[path] = Part(value, put, owner)
            if self.call.name.startswith("torch.nn.utils."):
                self.add_gradient(path, value)
        elif isinstance(value, (*_PLAIN, torch.Generator)):
            self.parts[path] = Part(value, put, owner)
        elif isinstance(value, (slice, range, complex, torch.dtype)):
            self.parts[path] = Part(repr(value))
        elif isinstance(value, (list, tuple)) and len(value) > _LONGEST_LIST and _is_data(value[0]):
            self.parts[path] = Part(hashlib.sha1(ascii(value).encode()).hexdigest())
        elif isinstance(value, (list, tuple, dict)):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if isinstance(key, (str, int)):
                    can_put = not isinstance(value, tuple)
                    setter = functools.partial(operator.setitem, value, key) if can_put else None
                    self.add(f"{path}[{key!r}]", item, setter, owner, depth + 1)
        elif type(value).__module__ == "numpy" and hasattr(value, "tobytes"):
            is_number = isinstance(value, sys.modules["numpy"].number)
            self.parts[path] = Part(
                value.item() if is_number else hashlib.sha1(value.tobytes()).hexdigest()
            )
        elif isinstance(value, torch.distributions.Distribution):
            for name, item in arguments_of(value).items():
                self.add(f"{path}.{name}", item, depth=depth + 1)
        elif role := role_of(value):
            getattr(self, f"_add_{role}")(value)

    def add_gradient(self, path: str, tensor: Any) -> None:
        if tensor.is_leaf or getattr(tensor, "retains_grad", False):  # or reading it warns
            put = functools.partial(setattr, tensor, "grad")
            self.parts[f"{path}.grad"] = Part(tensor.grad, put, tensor)

    def _add_module(self, module: Any) -> None:
        is_forward = self.call.kind == "forward"
        if module is not owner_of(self.call) and self.call.kind != "function":
            return
        if is_forward and not is_layer(module):  # the calls inside it read its parameters
            return
        self.parts["module.training"] = Part(module.training)
        for index, parameter in enumerate(torch.nn.Module.parameters(module)):
            self.parts[f"parameters[{index}]"] = Part(parameter)
            if not is_forward:
                self.add_gradient(f"parameters[{index}]", parameter)
        for index, buffer in enumerate(torch.nn.Module.buffers(module)):
            self.parts[f"buffers[{index}]"] = Part(buffer)

    def _add_optimizer(self, optimizer: Any) -> None:
        for index, group in enumerate(getattr(optimizer, "param_groups", ())):
            for key, value in group.items():
                if key in ("lr", "momentum", "betas", "weight_decay", "eps", "initial_lr"):
                    put = functools.partial(operator.setitem, group, key)
                    self.add(f"optimizer.param_groups[{index}][{key!r}]", value, put)
        if optimizer is not owner_of(self.call):
            return
        for index, parameter in enumerate(parameters_of(optimizer)):
            path = f"parameters[{index}]"
            self.add_gradient(path, parameter)
            self.parts[path] = Part(parameter)
            if parameter in optimizer.state and not self.call.name.endswith("zero_grad"):
                self.add(f"optimizer.state[{path}]", optimizer.state[parameter], owner=parameter)

    def _add_scheduler(self, scheduler: Any) -> None:
        self._add_optimizer(getattr(scheduler, "optimizer", None))

    def _add_loader(self, loader: Any) -> None:
        """A loader or its iterator. Their effects are batches, and the generators they draw on."""
        sampler = getattr(loader, "_index_sampler", None)
        holder: Any
        for holder in (loader, sampler, getattr(sampler, "sampler", None)):
            if isinstance(getattr(holder, "generator", None), torch.Generator):
                self.parts["loader.generator"] = Part(holder.generator)


def _is_data(item: Any) -> bool:
    return (
        _is_data(item[0]) if isinstance(item, (list, tuple)) and item else isinstance(item, _PLAIN)
    )
