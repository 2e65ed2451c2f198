"""The calls that only one build's program makes. What is built from them differs from the start."""

from __future__ import annotations

from collections import deque
from typing import Any

import torch

from torchmatrix.probe.intercept.call import Call


class Strays:
    """Told of the leader's calls, and then of the follower's."""

    def __init__(self) -> None:
        self._last_inner: dict[int, int] = {}
        self._awaited: deque[dict[str, Any]] = deque()
        self._met: set[int] = set()
        self.count = 0
        self._step_of_other_graph = -1

    def expect(self, records: list[dict[str, Any]]) -> None:
        """Those of some whole steps, in the order in which the calls ended."""
        latest = 0
        for record in records:
            latest = self._last_inner[record["index"]] = max(latest, record["index"])
        chosen = (r for r in records if r["is_chosen"] and r["kind"] != "hook")
        self._awaited += sorted(chosen, key=lambda record: record["index"])

    def meet(self, record: dict[str, Any]) -> None:
        """The follower makes this call too."""
        self._met.add(record["index"])
        self._pass(record["index"])

    def leave(self, record: dict[str, Any]) -> None:
        self._pass(self._last_inner[record["index"]])

    def add(self, call: Call, site: dict[str, Any]) -> None:
        """The leader made no such call."""
        if site["is_chosen"] and call.kind != "hook":
            self.count += 1
            given = (*call.arguments, *call.keywords.values())
            if call.kind == "forward" or any(torch.is_tensor(x) and x.requires_grad for x in given):
                self.note_other_graph(site["step"])

    def note_other_graph(self, step: int) -> None:
        self._step_of_other_graph = max(step, self._step_of_other_graph)

    def has_other_graph(self, step: int) -> bool:
        return self._step_of_other_graph >= step - 1  # a generator's graph outlives a critic's step

    def _pass(self, index: int) -> None:
        while self._awaited and self._awaited[0]["index"] <= index:
            record = self._awaited.popleft()
            if record["index"] not in self._met:
                self.count += 1
                effects = record["effects"].values()
                if any(isinstance(v, dict) and v.get("requires_grad") for v in effects):
                    self.note_other_graph(record["step"])
