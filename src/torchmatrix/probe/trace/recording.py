"""What recording and comparing share: which calls are under way, and where each one stands."""

from __future__ import annotations

import contextlib
import sys
import weakref
from abc import ABC, abstractmethod
from pathlib import Path
from types import FrameType
from typing import Any, Iterator

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.frames import module_of, programs_frames
from torchmatrix.probe.intercept.names import parameters_of
from torchmatrix.probe.intercept.tensors import memory_of, unseen
from torchmatrix.probe.journal import Journal
from torchmatrix.probe.trace.moves import NODE_HOOK
from torchmatrix.probe.trace.parts import Parts, owner_of
from torchmatrix.probe.trace.paths import PathLog
from torchmatrix.probe.trace.record import Record
from torchmatrix.probe.trace.scene import Scene

_MOST_PRINTS = 5000
_ENGINES = ("torch.autograd", "torch.autograd.graph")  # where a backward pass enters C++


class Recording(ABC):
    """The calls of one process, in the steps that the host asked for."""

    def __init__(self, scene: Scene, process: str) -> None:
        self.scene = scene
        self.record = Record(Path(scene.settings["record"]), process)
        self.tensors = self.record.tensors
        self.events = Journal(Path(scene.settings["folder"]), "events")
        self.paths = PathLog(self.events, scene.places, self._note_entry)
        self._stack: list[Call] = []
        self._prints = 0
        self.retained_at: dict[int, dict[str, Any]] = {}  # by the id of a tensor that is no leaf

    @abstractmethod
    def is_open_at(self, step: int) -> bool:
        """Whether the calls of this step are recorded."""

    @abstractmethod
    def before(self, call: Call, site: dict[str, Any]) -> Any:
        """Look at the inputs. What it returns is given to `after`."""

    @abstractmethod
    def after(self, call: Call, begun: Any, result: Any, error: Exception | None) -> bool:
        """Look at the effects. It returns True if the program is to go on despite the error."""

    @property
    def is_in_backward(self) -> bool:
        return any(call.kind == "backward" for call in self._stack)

    def make(self, call: Call) -> Any:
        begun = None
        self.paths.note_call(call.caller, call.name)
        self._stack.append(call)
        try:
            with self._looking():
                begun = self.before(call, self._site_of(call))
            try:
                call.result = call.run()
            except Exception as error:
                if not self._finish(call, begun, None, error):
                    raise
            else:
                self._finish(call, begun, call.result, None)
        finally:
            self._stack.pop()
        return call.result

    def note_hook(self, about: dict[str, Any], call: Call) -> None:
        with self._looking():
            first, names = owner_of(call), self.scene.names
            on = names.of_module(first) if isinstance(first, torch.nn.Module) else None
            on = on or names.of_tensor(about["tensor"])
            call.name = f"{about['hook']} `{about['name']}`" + (f" on `{on}`" if on else "")
            call.made_at = about["at"]
            gradients = call.arguments[1] if len(call.arguments) == 3 else [first]
            self.events.write(
                {
                    "hook": call.name,
                    "kind": about["hook"],
                    "at": about["at"],
                    "step": self.scene.steps.step,
                    "during": self._stack[0].name if self._stack else None,
                    "gets_none": isinstance(gradients, (list, tuple))
                    and all(g is None for g in gradients),
                    "is_on_leaf": about["tensor"] is not None,
                }
            )

    def note_registration(self, call: Call, at: str | None) -> None:  # noqa: B027
        """Of a hook. Only the leader keeps it."""

    def note_print(self, text: str) -> None:
        """So that a difference which no call explains still has a line."""
        if text.strip() and self._prints < _MOST_PRINTS:
            self._prints += 1
            calls = [call for call in self._stack if call.kind != "hook"]
            during = self._place_of(calls[0]) if calls else None
            at = self.scene.places.innermost(sys._getframe())
            step = self.scene.steps.step
            when = {"step": step, "moment": self.paths.moment}
            self.events.write({"printed": text[:500], "at": at, "during": during, **when})

    def _note_entry(self, frame: FrameType) -> None:
        """A graph's nodes are written in C++, so a hook on one shows only when it is called."""
        code, caller = frame.f_code, frame.f_back
        is_in_engine = self._stack and self._stack[-1].kind == "backward"
        is_called_back = is_in_engine and caller and module_of(caller) in _ENGINES
        if caller and is_called_back and not code.co_name.startswith("__"):
            at = self.scene.places.of(code.co_filename, code.co_firstlineno)
            about = {"hook": NODE_HOOK, "name": code.co_name, "at": at, "tensor": None}
            given = tuple(frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount])
            call = Call("", "hook", lambda *_: None, given, {}, caller)
            self.note_hook(about, call)
            self.make(call)

    def _finish(self, call: Call, begun: Any, result: Any, error: Exception | None) -> bool:
        with self._looking():
            return begun is not None and self.after(call, begun, result, error)
        return False

    def _site_of(self, call: Call) -> dict[str, Any]:
        if isinstance(owner_of(call), torch.optim.Optimizer) and call.kind == "method":
            self.scene.names.meet(parameters_of(owner_of(call)))
        if call.name == "torch.Tensor.retain_grad" and not owner_of(call).is_leaf:
            self._note_retained(call)
        forwards = [one.owner for one in self._stack if one.kind == "forward"]
        return {
            **self._place_of(call),
            "step": self.scene.steps.step,
            "module": self.scene.names.of_module(forwards[-1]) if forwards else None,
            "moment": self.paths.moment,
            "made_at": call.made_at,
            # The program chose the layers of a `Sequential`, though torch calls them.
            "is_chosen": not call.is_torchs or module_of(call.caller).endswith(".container"),
        }

    def _note_retained(self, call: Call) -> None:
        self.scene.names.retain(owner_of(call))
        self.retained_at[id(owner_of(call))] = {
            **self._place_of(call),
            "step": self.scene.steps.step,
        }
        weakref.finalize(owner_of(call), self.retained_at.pop, id(owner_of(call)), None)

    def _place_of(self, call: Call) -> dict[str, Any]:
        frame = next(programs_frames(call.caller), call.caller)
        places = self.scene.places
        is_own = places.of(frame.f_code.co_filename, frame.f_lineno)
        library = f"{module_of(frame).replace('.', '/')}.py:{frame.f_lineno}"
        return {
            "call": call.name,
            "at": places.innermost(frame),
            "library": None if is_own else library,
            "function": frame.f_code.co_name,
        }

    @contextlib.contextmanager
    def _looking(self) -> Iterator[None]:
        """Code of the program's that runs meanwhile, such as a property, is not recorded."""
        self.scene.is_paused = True
        try:
            with unseen():
                yield
        except Exception as error:  # it must not end the program
            call = self._stack[-1].name if self._stack else "a hook"
            reason = f"the tracer could not read {call} ({type(error).__name__}: {error})"
            self.events.write({"unread": reason[:200]})
        finally:
            self.scene.is_paused = False


def looking() -> contextlib.suppress:
    """What cannot be read is left out of the trace. It must not end the program."""
    return contextlib.suppress(Exception)


def sharing(inputs: Parts, effects: Parts) -> dict[str, str]:
    """For each tensor among the effects that shares memory with another input, that input."""
    holders: dict[int, list[str]] = {}
    for path, part in inputs.items():
        if torch.is_tensor(part.value):
            holders.setdefault(memory_of(part.value), []).append(path)
    holders.pop(0, None)
    found = {}
    for path, part in effects.items():
        paths = holders.get(memory_of(part.value), []) if torch.is_tensor(part.value) else []
        if paths and path not in paths:
            found[path] = paths[0]
    return found
