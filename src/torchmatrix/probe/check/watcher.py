"""Ask the triggers about each watched call, and write down what they find."""

from __future__ import annotations

import itertools
import threading
import traceback
import weakref
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, Callable, Iterable

import torch

from torchmatrix.probe import stopping
from torchmatrix.probe.check.calls import Call, Found, Place, Spot, Words, package_of
from torchmatrix.probe.check.graph import Backward, tensors_in
from torchmatrix.probe.check.marks import Listener
from torchmatrix.probe.check.memory import forget_everywhere
from torchmatrix.probe.journal import Journal, Places, both_ends
from torchmatrix.probe.trace.tensors import GUARDS, is_transformed

BACKWARDS = ("torch.autograd.backward", "torch.autograd.grad")
STEP = "torch.optim.Optimizer.step"
_PASSING_ON = {"torch", "torchmatrix", "contextlib", "functools", "importlib", "runpy", "copy"}
_PASSING_ON |= {"_frozen_importlib", "threading", "multiprocessing", "pickle"}
# A key in the `metadata` of a node, which lives as long as the node and does not affect it.
_NOTES = "torchmatrix"
# Even reading its `grad_fn` raises this, so the program cannot use such a view either.
_SPOILT_VIEW = "is a view and its base or another view of its base has been modified"
_WITHOUT_VALUES = ("torch.fx", "torch._subclasses")


@dataclass(eq=False)
class _Note:
    """A question that waits in a graph for a backward pass."""

    listener: Listener
    place: Place
    check: Callable[[Backward], Any]
    order: int  # above 1, it moves on to the gradients of a pass that creates a graph


class _Thread(threading.local):
    """`asked` is the listener that this thread is running. Its own calls are not watched."""

    asked: Listener | None = None


class Watcher:
    """The one object that all patches report to."""

    def __init__(
        self, listeners: Iterable[Listener], journal: Journal, places: Places, max_steps: int | None
    ) -> None:
        self.journal, self._places, self._max_steps = journal, places, max_steps
        self.step, self.backward_depth = 1, 0
        self._has_optimiser = self._has_pending_step = False
        self._thread = _Thread()
        self._notes: weakref.WeakSet[_Note] = weakref.WeakSet()
        self._settled: dict[Listener, set[object]] = defaultdict(set)
        self._left_out: set[str] = set()
        self._found: list[dict[str, Any]] = []
        self._own: dict[str, Callable[[Call, Callable[[], Any]], Any]] = {
            **dict.fromkeys(BACKWARDS, self._backward),
            STEP: self._optimiser_step,
            "torch.optim.Optimizer": self._new_optimiser,
            "torch.utils.swap_tensors": self._swap,
        }
        self.listeners: dict[str, tuple[list[Listener], list[Listener]]] = defaultdict(
            lambda: ([], []), {name: ([], []) for name in self._own}
        )
        for listener in listeners:
            for name in listener.calls:
                self.listeners[name][listener.is_after].append(listener)

    @property
    def steps_done(self) -> int:
        return self.step if self._has_pending_step and not self._has_optimiser else self.step - 1

    def make(
        self, name: str, function: Any, arguments: Any, keywords: dict[str, Any], caller: FrameType
    ) -> Any:
        """Make a call, with its triggers asked before and after it."""
        if self._thread.asked:
            return function(*arguments, **keywords)
        if is_transformed():
            self.leave_out("calls under `torch.func` or `jit.trace`", "they cannot be read")
            return function(*arguments, **keywords)
        if arguments and type(arguments[0]).__module__.startswith(_WITHOUT_VALUES):
            return function(*arguments, **keywords)
        call = Call(self, name, function, arguments, keywords, caller)
        before, after = self.listeners[name]
        found_before = len(self._found)
        try:
            if before:
                self._ask_all(before, call)
            if own := self._own.get(name):
                call.result = own(call, lambda: function(*call.arguments, **call.keywords))
            else:
                call.result = function(*call.arguments, **call.keywords)
            return call.result
        except BaseException as error:
            call.error = error
            raise
        finally:
            later = vars(call).get("later", ())
            if after or later:
                self._ask_all(after, call, later)
            if isinstance(call.error, Exception):
                for entry in self._found[found_before:]:
                    self.journal.write({"raises": entry})
            vars(call).clear()
            if name == STEP:
                self._next_step()

    def tell(self, name: str, error: BaseException | None, caller: FrameType) -> None:
        """Ask the triggers about an import, which has already happened."""
        if not self._thread.asked:
            call = Call(self, name, None, (), {}, caller)
            call.error = error
            before, after = self.listeners[name]
            self._ask_all(before + after, call)

    def ask_on_return(self, call: Call, check: Callable[[], Any]) -> None:
        vars(call).setdefault("later", []).append((self._thread.asked, check))

    def ask_on_backward(
        self, call: Call, tensors: Any, check: Callable[[Backward], Any], order: int
    ) -> None:
        nodes = _nodes_of(tensors)
        if not nodes or self._thread.asked is None:
            return
        for cell in getattr(check, "__closure__", None) or ():
            if isinstance(cell.cell_contents, torch.Tensor):
                raise TypeError("a check that waits for backward would keep its tensor for ever")
        self._leave(_Note(self._thread.asked, call.place, check, order), nodes)

    def ask_on_gradient(self, call: Call, tensor: Any, check: Callable[[Any], Any]) -> None:
        if not _nodes_of(tensor) or self._thread.asked is None:
            return
        note, output = _Note(self._thread.asked, call.place, check, 1), tensor.output_nr

        def hook(_: Any, gradients: Any) -> None:
            if gradients[output] is not None and not is_transformed():
                with _Unseen(self._thread):
                    self._ask(note.listener, note, check, gradients[output])

        tensor.grad_fn.register_hook(hook)  # on the node, where the program's own hooks are not

    def lines_of(self, frame: FrameType | None) -> tuple[str | None, str | None]:
        """The user's innermost line, and the innermost of a library below that."""
        library = None
        while frame:
            package = package_of(frame)
            if package not in ("torch", "torchmatrix"):
                file, line = frame.f_code.co_filename, frame.f_lineno
                if at := self._places.of(file, line):
                    return at, library
                if library is None and package not in _PASSING_ON:
                    parts = Path(file).parts
                    start = max((i for i, part in enumerate(parts) if part == package), default=-1)
                    library = f"{'/'.join(parts[start:])}:{line}"
            frame = frame.f_back
        return None, library

    def spots_of(self, frame: FrameType | None) -> tuple[Spot | None, tuple[Spot, ...]]:
        own, callers = None, []
        while frame and (own is None or len(callers) < 3):
            if package_of(frame) not in _PASSING_ON:
                code = frame.f_code
                spot = Spot(self._places.path_of(code.co_filename), frame.f_lineno)
                if hasattr(code, "co_positions"):
                    line, *rest = next(
                        itertools.islice(code.co_positions(), frame.f_lasti // 2, None)
                    )
                    spot = Spot(spot.file, line, *rest) if line else spot
                callers.append(spot)
                own = own or (spot if self._places.of(code.co_filename, 1) else None)
            frame = frame.f_back
        return own, tuple(callers[:3])

    def leave_out(self, what: str, reason: str) -> None:
        if what not in self._left_out:
            self._left_out.add(what)
            self.journal.write({"left_out": [what, reason]})

    def _ask_all(self, listeners: list[Listener], call: Call, later: Any = ()) -> None:
        with _Unseen(self._thread):
            for listener in listeners:
                settled = self._settled.get(listener)
                if not (settled and call.place in settled):
                    self._ask(listener, call, listener.function, call)
            for listener, check in later:
                self._ask(listener, call, check)

    def _ask(self, listener: Listener, origin: Call | _Note, ask: Any, *arguments: Any) -> None:
        self._thread.asked = listener
        try:
            answer = ask(*arguments)
            if isinstance(answer, (str, Found, FunctionType)):
                self._report(listener, origin.place, answer)
            elif answer:
                raise TypeError(f"a trigger answers in words, not with {type(answer).__name__}")
        except Exception as error:
            is_meta = isinstance(origin, Call) and _has_meta_tensor(origin)
            if not (is_meta or _SPOILT_VIEW in str(error)):
                self._report_fault(listener, origin.place, error)

    def _report(self, listener: Listener, asked_at: Place, answer: Words | Found) -> None:
        blamed, words, asks = answer if isinstance(answer, Found) else Found(None, answer)
        place, settled = blamed or asked_at, self._settled[listener]
        if words and place not in settled and (place, asks) not in settled:
            settled.add((place, asks) if asks else place)  # the host may yet answer no
            words = words if isinstance(words, str) else words()
            entry = {"cause": listener.cause, "trigger": listener.name, "step": self.step}
            entry.update(place._asdict(), what=both_ends(words), seen_at=asked_at.at, asks=asks)
            self._found.append(entry)
            self.journal.write({"found": entry})

    def _report_fault(self, listener: Listener, place: Place, error: Exception) -> None:
        if not listener.has_failed:
            listener.has_failed = True
            entry = {"cause": listener.cause, "trigger": listener.name, "at": place.at}
            self.journal.write({"fault": {**entry, "error": describe_fault(error)}})

    def _backward(self, call: Call, run: Callable[[], Any]) -> Any:
        """With no optimiser, each `backward()` is a step."""
        if call.name.endswith("backward") and not (self._has_optimiser or self.backward_depth):
            if self._has_pending_step:
                self._next_step()
            self._has_pending_step = True
        if self._notes:
            with _Unseen(self._thread):
                self._ask(_WALK, call, self._ask_notes, call)
        self.backward_depth += 1
        try:
            result = run()
        finally:
            self.backward_depth -= 1
        if self._notes and call.given.get("create_graph"):
            with _Unseen(self._thread):
                self._ask(_WALK, call, self._pass_notes_on, call, result)
        return result

    def _ask_notes(self, call: Call) -> None:
        for note in _notes_in(call.backward):
            if note.order == 1 and note.place not in self._settled.get(note.listener, ()):
                self._ask(note.listener, note, note.check, call.backward)

    def _pass_notes_on(self, call: Call, result: Any) -> None:
        backward = call.backward
        nodes = _nodes_of(result if backward.is_grad else [leaf.grad for leaf in backward.leaves])
        for note in _notes_in(backward):
            if note.order > 1:
                self._leave(replace(note, order=note.order - 1), nodes)

    def _leave(self, note: _Note, nodes: list[Any]) -> None:
        self._notes.add(note)
        for node in nodes:
            node.metadata.setdefault(_NOTES, []).append(note)

    def _new_optimiser(self, call: Call, run: Callable[[], Any]) -> Any:
        self._has_optimiser = True
        return run()

    _optimiser_step = _new_optimiser  # a copy is made without `__init__`

    def _swap(self, call: Call, run: Callable[[], Any]) -> Any:
        """torch refuses to swap a tensor that has a weak reference."""
        for tensor in call.given.values():
            forget_everywhere(tensor)
        return run()

    def _next_step(self) -> None:
        if self._max_steps:
            stopping.mark(stopping.STEPPING)
        if self.step == self._max_steps:
            self.journal.write({"stopped": self.step})
            stopping.stop()
        self.step += 1


class _Unseen:
    """A block that joins no graph, and that subclasses and modes do not see."""

    def __init__(self, thread: _Thread) -> None:
        self._thread = thread

    def __enter__(self) -> None:
        self._guards = [guard() for guard in GUARDS]
        for guard in self._guards:
            guard.__enter__()
        self._had_grad = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *_: object) -> None:
        torch._C._set_grad_enabled(self._had_grad)
        while self._guards:
            self._guards.pop().__exit__(None, None, None)
        self._thread.asked = None


def _nodes_of(tensors: Any) -> list[Any]:
    return [tensor.grad_fn for tensor in tensors_in(tensors) if tensor.grad_fn is not None]


def _notes_in(backward: Backward) -> Iterable[_Note]:
    return {note: None for node in backward.nodes for note in node.metadata.get(_NOTES, ())}


def walking_the_graph(_: Call) -> None:
    """The name under which a fault of the watcher's own is reported."""


_WALK = Listener("", (), walking_the_graph)


def describe_fault(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if Path(f.filename).parent.name == "triggers"] or frames
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}"
    return both_ends(f"{type(error).__name__} at {place}: {error}").splitlines()[0]


def _has_meta_tensor(call: Call) -> bool:
    """It has no values, so no condition on them is met."""
    return any(t.device.type == "meta" for t in tensors_in([call.arguments, call.keywords]))
