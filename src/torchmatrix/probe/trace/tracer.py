"""The one object that the interceptor reports to."""

from __future__ import annotations

import contextlib
import os
import threading
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Iterable, Iterator

import torch

from torchmatrix.probe import stopping
from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.interceptor import CAPTURED, interceptor
from torchmatrix.probe.intercept.names import leaves_of, parameters_of
from torchmatrix.probe.intercept.tensors import is_transformed
from torchmatrix.probe.journal import Journal, Places
from torchmatrix.probe.naming import process_name
from torchmatrix.probe.trace.compare_calls import CallComparer
from torchmatrix.probe.trace.record_calls import CallRecorder
from torchmatrix.probe.trace.recording import Recording, looking
from torchmatrix.probe.trace.scene import Scene
from torchmatrix.probe.trace.steps import PrintLog, StepLog


class Tracer(Scene):
    """Counts steps, keeps the light log, and hands calls to the recording while that is open."""

    def __init__(self, settings: dict[str, Any], places: Places) -> None:
        super().__init__(settings, places)
        self._process, self._has_pending_step = 0, False
        self.on_recording: Callable[[bool], object] = bool  # told at each step

    @property
    def steps(self) -> StepLog:
        self._start_once_in_process()
        return self._steps

    @property
    def recording(self) -> Recording | None:
        """The recording, if a call that is made here and now belongs in it."""
        self._start_once_in_process()
        found = self._recording
        if found is None or self.is_paused or not found.is_open_at(self._steps.step):
            return None
        # On a GPU, backward runs its hooks in another thread while this one waits.
        is_ours = threading.current_thread() is threading.main_thread() or found.is_in_backward
        return found if is_ours and not is_transformed() else None

    def make(self, call: Call) -> Any:
        recording = self.recording
        return recording.make(call) if recording else call.run()

    def backward(self, call: Call, roots: Any) -> Any:
        """`backward()` or `autograd.grad()`. With no optimiser, each `backward()` is a step."""
        is_step = call.name.endswith("backward") and not self.names.optimisers
        if is_step and self._has_pending_step:
            self._next_step()
        tensors = _tensors_in(roots)
        with looking():
            self.steps.note("backward" if call.name.endswith("backward") else "grad")
            self.steps.add_losses(tensors)
            leaves = list(leaves_of(tensors)) if is_step or self.recording else []
            if self.recording:
                # A reentrant checkpoint keeps its parameters out of the graph.
                call.leaves = self.names.of_leaves(leaves + self.names.optimised())
        result = self.make(call)
        with looking():
            self.steps.add_losses(_tensors_in(result))
            if is_step:
                self._has_pending_step = True
                self.steps.end_step(sorted(leaves, key=lambda leaf: leaf.shape), [])
        return result

    def optimiser_step(self, call: Call) -> Any:
        result = self.make(call)
        with looking():
            parameters, groups = parameters_of(call.owner), call.owner.param_groups
            self.steps.note("step", [p.is_leaf and p.grad is None for p in parameters])
            self.steps.end_step(parameters, [group.get("lr") or 0 for group in groups])
        self._next_step()
        return result

    def hook(self, about: dict[str, Any], call: Call) -> Any:
        """`about` holds what was known when the hook was registered."""
        self.steps.note("hook", (about["hook"], about["name"]))
        if recording := self.recording:
            recording.note_hook(about, call)
        return self.make(call)

    def note_unseen(self, why: str, caller: FrameType) -> None:
        self.stop_paths()
        if recording := self.recording:
            at = self.places.innermost(caller)
            unread = {"unread": f"the calls in the CUDA graph at {at} cannot be recorded"}
            recording.events.write(unread if why == CAPTURED else {"compiles": at})

    def note_print(self, text: str) -> None:
        if recording := self.recording:
            recording.note_print(text)
        elif not self.settings.get("role"):
            self._prints.note(text, self._steps.step)

    def follow_paths(self) -> None:
        """In the steps that are recorded."""
        self._start_once_in_process()
        is_main = threading.current_thread() is threading.main_thread()
        if (recording := self._recording) and self.settings["functions"] and is_main:
            is_wanted = recording.is_open_at(self._steps.step) and not interceptor().is_aside
            (recording.paths.start if is_wanted else recording.paths.stop)()

    def stop_paths(self) -> None:
        self._start_once_in_process()
        if self._recording:
            self._recording.paths.stop()

    @contextlib.contextmanager
    def without_paths(self) -> Iterator[None]:
        """The compiler would take Python's tracer for part of the program."""
        self.stop_paths()
        try:
            yield
        finally:
            self.follow_paths()

    def finish(self, **more: object) -> None:
        """Write what has happened since the last line of the light log."""
        with looking():
            self._end_path()
            self.stop_paths()
            self.steps.write(self.names.optimised(), [], **more)

    def _next_step(self) -> None:
        self._has_pending_step = False
        if self.settings["max_steps"]:
            stopping.mark(stopping.STEPPING)
        if self.steps.step == self.settings["max_steps"]:
            self.finish(is_stopped=True)
            stopping.stop()
        self._end_path()
        self.steps.step += 1
        self.on_recording(self.recording is not None)
        self.follow_paths()

    def _end_path(self) -> None:
        step = self.steps.step
        if self._recording:
            self._recording.paths.end_step(step)

    def _start_once_in_process(self) -> None:
        """A fork inherits the patches, and gets a trace of its own."""
        if self._process == os.getpid():
            return
        self._process, self._has_pending_step = os.getpid(), False
        folder, role = Path(self.settings["folder"]), self.settings.get("role")
        self._steps = StepLog(Journal(folder, "steps"), self.settings.get("closely", []))
        self._prints = PrintLog(Journal(folder, "events"))
        self._recording: Recording | None = None
        # What a loader's worker does shows in its batches.
        if role and not torch.utils.data.get_worker_info():
            kind = CallRecorder if role == "lead" else CallComparer
            self._recording = kind(self, process_name())


def _tensors_in(given: Any) -> list[Any]:
    """Any other iterable than a list or a tuple is left alone, as reading it could use it up."""
    items: Iterable[Any] = given if isinstance(given, (list, tuple)) else [given]
    return [item for item in items if torch.is_tensor(item)]
