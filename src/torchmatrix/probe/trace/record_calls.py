"""The older build's part: write down each call with its inputs and effects."""

from __future__ import annotations

import operator
import time
from collections import deque
from typing import Any, NamedTuple

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.tensors import memory_of, version_of
from torchmatrix.probe.trace.parts import Part, Parts, has_state, parts_of, parts_of_result
from torchmatrix.probe.trace.recording import Recording, sharing
from torchmatrix.probe.trace.scene import Scene
from torchmatrix.probe.trace.wiring import Wiring, ids_of

# What one window of steps may take. The follower holds the lines in memory. None is a time, or a
# busy machine would compare fewer steps and come to another verdict.
_MOST_TENSOR_BYTES = 10**9
_MOST_LINE_BYTES = 40 * 10**6
_MOST_BYTES_READ = 8 * 10**9  # a tensor is stored once, and hashed at each use
_SECONDS_OF_LEAD = 0.05
_MOST_USERS = 16  # of one piece of memory


class _Spent(NamedTuple):
    """Each as a multiple of what one window may take."""

    tensors: float
    lines: float
    reading: float


_ALLOWED_WITH_SPANS = _Spent(tensors=4, lines=8, reading=15)


class _Begun(NamedTuple):
    record: dict[str, Any]
    inputs: Parts
    versions: dict[str, int]


class CallRecorder(Recording):
    """Records windows of steps. Each begins where the host says, and ends when it is too large.

    The host may also ask for spans of steps, which have a larger allowance between them.
    """

    def __init__(self, scene: Scene, process: str) -> None:
        super().__init__(scene, process)
        self.record.clear()  # of a run that hung as it exited
        self._starts = sorted(scene.settings["windows"].get(process, [1]))
        self._spans = deque(sorted(scene.settings.get("spans", {}).get(process, [])))
        self._is_in_window, self._window_began = False, _Spent(0, 0, 0)
        self._is_open, self._step, self._calls = False, 0, 0
        self._line_bytes = 0
        self._reached, self._reached_at = 1, 0.0
        self._users: dict[int, list[tuple[int, str]]] = {}  # the calls that used each memory
        self._wiring = Wiring()

    def is_open_at(self, step: int) -> bool:
        if self._starts and step >= self._starts[0]:
            self._starts = [start for start in self._starts if start > step]
            self._is_in_window, self._window_began = True, self._spent
        # It ends with a step, unless one step alone is far too large.
        elif self._is_in_window and self._is_full(is_between_steps=step > self._step):
            self._is_in_window = False
        is_wanted = self._is_in_window or self._is_in_span(step)
        if is_wanted != self._is_open:
            self._mark("opens" if is_wanted else "closes", step)
        self._step = step
        if step > self._reached and not self._stack:
            self._let_follower_reach(step)
        return self._is_open

    def note_registration(self, call: Call, at: str | None) -> None:
        with self._looking():
            entry = {**self._wiring.of_registration(call, at), "after": self._calls}
            self._line_bytes += self.record.add(entry)

    def before(self, call: Call, site: dict[str, Any]) -> _Begun:
        inputs = parts_of(call, is_before=True)
        self._calls += 1
        record = {
            **site,
            "index": self._calls,
            "kind": call.kind,
            "inputs": {path: self._stored(part) for path, part in inputs.items()},
            "source": self.scene.sources.of_call(call),
            "wiring": self._wiring.of_call(self._stack, inputs),
        }
        if record["wiring"] and call.kind == "backward":
            record["wiring"]["source"] = self.scene.sources.of_backward(call)
        tensors = {path: part.value for path, part in inputs.items() if torch.is_tensor(part.value)}
        return _Begun(record, inputs, {path: version_of(t) for path, t in tensors.items()})

    def after(self, call: Call, begun: _Begun, result: Any, error: Exception | None) -> bool:
        record, inputs, versions = begun
        edited = [path for path, was in versions.items() if version_of(inputs[path].value) != was]
        effects = {} if error and call.kind == "constructor" else parts_of(call)
        if not has_state(call):
            effects = {p: part for p, part in effects.items() if p in edited or p not in versions}
        results = {} if error else parts_of_result(call, result)
        effects.update(results)
        if record["wiring"]:
            record["wiring"]["made"] = ids_of(results)
        stored = {path: self._stored(part) for path, part in effects.items()}
        record["effects"] = {p: v for p, v in stored.items() if v != record["inputs"].get(p, ())}
        record["shares"] = sharing(inputs, effects)
        record["error"] = error and type(error).__name__
        record["is_innermost"] = record["index"] == self._calls
        memories = (memory_of(inputs[path].value) for path in edited)
        record["overwrites"] = [user for memory in memories for user in self._users.get(memory, ())]
        self._note_users(record, {**inputs, **effects})
        self._line_bytes += self.record.add(record)
        return False

    def _note_users(self, record: dict[str, Any], parts: Parts) -> None:
        """Keep which calls could have saved each tensor for backward."""
        effects = record["effects"]
        is_in_graph = any(isinstance(v, dict) and v.get("requires_grad") for v in effects.values())
        for path, part in parts.items():
            if torch.is_tensor(part.value) and (memory := memory_of(part.value)):
                if path not in record["inputs"] and path not in record["shares"]:
                    self._users[memory] = []  # the address may have been another tensor's
                if is_in_graph and record["is_innermost"] and record["source"]:
                    users = self._users.setdefault(memory, [])
                    users[:] = [*users[-_MOST_USERS:], (record["index"], path)]

    def _stored(self, part: Part) -> Any:
        if isinstance(part.value, torch.Generator):
            return {"generator": self.tensors.add(part.value.get_state())}
        return self.tensors.add(part.value) if torch.is_tensor(part.value) else part.value

    @property
    def _spent(self) -> _Spent:
        return _Spent(
            self.tensors.size / _MOST_TENSOR_BYTES,
            self._line_bytes / _MOST_LINE_BYTES,
            self.tensors.bytes_read / _MOST_BYTES_READ,
        )

    def _is_full(self, *, is_between_steps: bool) -> bool:
        tensors, lines, reading = map(operator.sub, self._spent, self._window_began)
        return max(tensors, lines) > 3 or (is_between_steps and max(tensors, lines, reading) > 1)

    def _is_in_span(self, step: int) -> bool:
        while self._spans and self._spans[0][1] < step:
            self._spans.popleft()
        if not self._spans or step < self._spans[0][0]:
            return False
        return all(map(operator.le, self._spent, _ALLOWED_WITH_SPANS))

    def _let_follower_reach(self, step: int) -> None:
        """All the calls of earlier steps are written down."""
        if time.monotonic() - self._reached_at > _SECONDS_OF_LEAD:
            self._reached, self._reached_at = step, time.monotonic()
            self.record.add({"reached": step})

    def _mark(self, event: str, step: int) -> None:
        self._is_open = event == "opens"
        self.record.add({event: step})
        self.events.write({event: step})
