"""A call as Python source, from which a reproducer is made. A tensor stands as `«its path»`."""

from __future__ import annotations

import contextlib
import inspect
import math
import re
import weakref
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.frames import is_torchs
from torchmatrix.probe.intercept.stand_ins import original_of
from torchmatrix.probe.intercept.tensors import autocast_type
from torchmatrix.probe.trace.parts import arguments_of, is_layer, owner_of, role_of, roots_of

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "matmul": "@"}
_LONGEST = 20_000
_MOST_INLINE = 256


class _Opaque(Exception):
    """A value of the program's own, which a script that needs only torch cannot make."""


class Sources:
    """Remembers how the program's objects were made, without keeping them alive."""

    def __init__(self) -> None:
        self._made: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._steps: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()

    def note(self, call: Call) -> None:
        """Note a constructor, or a scheduler's step, whether or not the call is recorded."""
        owner, role = owner_of(call), role_of(owner_of(call))
        if call.kind == "constructor" and role != "optimizer":
            keywords = {
                k: v for k, v in call.keywords.items() if k not in ("collate_fn", "worker_init_fn")
            }
            if role == "scheduler":
                optimizer = [*call.arguments[1:], keywords.get("optimizer")][0]
                self._made.setdefault(optimizer, _optimizer_like(optimizer))
            self._made[owner] = f"{call.name}({self._listed(call.arguments[1:], keywords)})"
        elif role == "optimizer" and call.name.endswith(".load_state_dict"):
            self._made.pop(owner, None)  # it has other rates now
        elif role == "scheduler" and call.name.endswith(".step"):
            steps = self._steps.setdefault(owner, [])
            arguments = [float(a) if torch.is_tensor(a) else a for a in call.arguments[1:]]
            if len(steps) <= _LONGEST:
                steps.append(f"[{self._listed(arguments, {})}]")

    def note_iterator(self, iterator: Any, loader: Any) -> None:
        with contextlib.suppress(KeyError, TypeError):
            self._made[iterator] = self._made[loader]

    def of_call(self, call: Call) -> dict[str, Any] | None:
        """The statements that prepare the call, and the call itself. None if it has no source."""
        try:
            role = role_of(owner_of(call))
            source = (
                self._of_life(call, role)
                if role in ("loader", "scheduler")
                else self._of(call, role)
            )
        except (_Opaque, KeyError, TypeError):
            return None
        return source if len(str(source)) < _LONGEST else None

    def of_backward(self, call: Call) -> dict[str, Any] | None:
        """It cannot run alone, as it needs the calls that built its graph."""
        name = f"torch.autograd.{call.name.rpartition('.')[2]}"
        return self.of_call(
            Call(name, "function", None, call.arguments, call.keywords, call.caller)
        )

    def _of(self, call: Call, role: str | None) -> dict[str, Any]:
        if call.kind in ("backward", "hook", "compiled") or not call.name.startswith("torch."):
            raise _Opaque
        source: dict[str, Any] = {"setup": [], "role": role}
        texts: dict[str, str] = {}
        firsts: dict[int, str] = {}
        for path, value in roots_of(call).items():
            if path != role:
                # Attention takes another way if its query is its key.
                first = firsts.setdefault(id(value), path) if torch.is_tensor(value) else path
                text = texts[path] = self._text(value, path) if first == path else first
                if first != path or "«" in text or "Generator" in text:
                    source["setup"].append(f"{path} = {text}")
                    texts[path] = path
        listed = [
            f"{path}={text}" if path in call.keywords else text for path, text in texts.items()
        ]
        method = call.name.rpartition(".")[2]
        if call.kind in ("function", "constructor"):
            source["call"] = f"{call.name}({', '.join(listed)})"
        elif role:
            source["call"] = (
                f"{role}{'' if call.kind == 'forward' else f'.{method}'}({', '.join(listed)})"
            )
            source.update(self._of_owner(call))
        else:
            source["call"] = _method_call(listed[0], method, listed[1:])
        source["has_grad"], source["autocast"] = torch.is_grad_enabled(), str(autocast_type() or "")
        return source

    def _of_owner(self, call: Call) -> dict[str, Any]:
        owner = owner_of(call)
        if isinstance(owner, torch.optim.Optimizer):
            if not is_torchs(type(owner).__module__):
                raise _Opaque
            groups = [
                [len(group["params"]), self._options(owner, group)] for group in owner.param_groups
            ]
            return {"class": f"torch.optim.{type(owner).__name__}", "groups": groups}
        if call.kind == "forward" and not is_layer(owner):
            raise _Opaque
        return {"made": self._made[owner] if call.kind == "forward" else self._made.get(owner)}

    def _of_life(self, call: Call, role: str) -> dict[str, Any]:
        """What a scheduler or a loader does depends on all that it has done since it was made."""
        made = f"{role} = {self._made[owner_of(call)]}"
        if role == "loader":
            epochs = "[[torch.as_tensor(batch).tolist() for batch in loader][:4] for _ in range(3)]"
            return {"setup": [made], "call": epochs, "role": role}
        optimizer = (
            getattr(owner_of(call), "optimizer", None)
            or [*call.arguments[1:], call.keywords.get("optimizer")][0]
        )
        steps = self._steps.get(owner_of(call), [])
        listed = f"[[]] * {len(steps)}" if set(steps) <= {"[]"} else f"[{', '.join(steps)}]"
        loop = f"for arguments in {listed}:\n    optimizer.step()\n    scheduler.step(*arguments)"
        setup = [f"optimizer = {self._made[optimizer]}", made, *([loop] if steps else [])]
        return {
            "setup": setup,
            "call": "[group['lr'] for group in optimizer.param_groups]",
            "role": role,
        }

    def _options(self, optimizer: Any, group: dict[str, Any]) -> str:
        defaults = inspect.signature(type(optimizer).__init__).parameters
        chosen = {
            key: value
            for key, value in group.items()
            if key in defaults
            and key != "params"
            and (key == "lr" or value != defaults[key].default)
        }
        return self._listed((), chosen)

    def _listed(self, arguments: Any, keywords: dict[str, Any]) -> str:
        named = (f"{key}={self._text(value)}" for key, value in keywords.items())
        return ", ".join([*map(self._text, arguments), *named])

    def _text(self, value: Any, path: str | None = None) -> str:
        """With no `path`, a tensor is written out."""
        if torch.is_tensor(value):
            if path is None and value.numel() > _MOST_INLINE:
                raise _Opaque
            return (
                f"«{path}»"
                if path
                else f"torch.tensor({self._text(value.tolist())}, dtype={value.dtype})"
            )
        if type(value).__module__ == "numpy" and getattr(value, "size", math.inf) <= _MOST_INLINE:
            return self._text(value.tolist())
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if type(value) in (
            type(None),
            bool,
            int,
            float,
            str,
            complex,
            range,
            type(...),
            torch.dtype,
            torch.layout,
            torch.memory_format,
        ):
            return repr(value).replace("«", "\\xab")
        if isinstance(value, (list, tuple, dict)) and len(value) < _LONGEST:
            return self._container(value, path)
        if isinstance(value, slice):
            return f"slice({self._listed([value.start, value.stop, value.step], {})})"
        if isinstance(value, torch.device):
            return repr(str(value))
        if isinstance(value, torch.Generator):
            return "torch.Generator().manual_seed(0)"
        return self._object(value, path)

    def _container(self, value: Any, path: str | None) -> str:
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        items = {key: self._text(item, path and f"{path}[{key!r}]") for key, item in pairs}
        if isinstance(value, dict):
            return (
                "{" + ", ".join(f"{self._text(key)}: {text}" for key, text in items.items()) + "}"
            )
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            return f"torch.nn.utils.rnn.PackedSequence({', '.join(items.values())})"
        listed = ", ".join(items.values())
        return (
            f"[{listed}]"
            if isinstance(value, list)
            else f"({listed}{',' if len(items) == 1 else ''})"
        )

    def _object(self, value: Any, path: str | None) -> str:
        if isinstance(value, torch.optim.Optimizer):
            return "optimizer"
        if isinstance(value, torch.distributions.Distribution) and is_torchs(
            type(value).__module__
        ):
            given = (f"{k}={self._text(v, f'{path}.{k}')}" for k, v in arguments_of(value).items())
            return f"torch.distributions.{type(value).__name__}({', '.join(given)})"
        if isinstance(value, (FunctionType, BuiltinFunctionType)):
            if vars(torch.nn.functional).get(value.__name__) is not original_of(value):
                raise _Opaque
            return f"torch.nn.functional.{value.__name__}"
        if isinstance(value, torch.utils.data.Dataset) and hasattr(value, "__len__"):
            return f"range({len(value)})"
        return self._made[value]


def _optimizer_like(optimizer: Any) -> str:
    """A scheduler needs only the rates of its optimiser."""
    groups = (
        {key: float(group[key]) for key in ("lr", "initial_lr") if key in group}
        for group in optimizer.param_groups
    )
    listed = ", ".join(f"{{'params': [torch.zeros(1)], **{group}}}" for group in groups)
    return f"torch.optim.SGD([{listed}], lr=1, momentum=0.9)"


def _method_call(tensor: str, method: str, others: list[str]) -> str:
    if method in ("data", "data="):
        return f"setattr({tensor}, 'data', {others[0]})" if others else f"{tensor}.data"
    special = re.fullmatch(r"__(r?)(\w+)__", method)
    if special and special[2] in _SIGNS:
        left, right = (others[0], tensor) if special[1] else (tensor, others[0])
        return (
            f"({left}) {_SIGNS[special[2]]} {right}"
            if left[0] == "-"
            else f"{left} {_SIGNS[special[2]]} {right}"
        )
    return (
        f"{tensor}[{others[0]}]"
        if method == "__getitem__"
        else f"{tensor}.{method}({', '.join(others)})"
    )
