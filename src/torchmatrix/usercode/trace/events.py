"""What a recorded run reports, as probe/trace/recording.py and compare_calls.py write it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from torchmatrix.probe.trace.moves import Move


class Site(msgspec.Struct, kw_only=True):
    """Where a call was made."""

    call: str
    at: str | None  # the innermost line of the user's
    step: int = 0
    library: str | None = None  # the line of a library's that made the call
    module: str | None = None  # the path of the module whose forward pass it is in
    kind: str = ""  # function, method, forward, constructor, backward, hook, compiled or branch
    process: str = ""
    moment: int = 0  # how many moves of the step's path came before it


class CallReport(Site, kw_only=True):
    """A call that differs from the leader's."""

    verdict: str  # a finding, a latent difference, or a symptom: an input differs
    aspect: str
    old: str
    new: str
    size: float
    record: int  # the call's number in the leader's record
    path: str
    label: str
    other: str = ""  # what it shares memory with
    set_up_by: Site | None = None  # the `retain_grad()` that gave the tensor a gradient
    is_in_backward: bool = False
    is_random: bool = False
    is_alike: bool = False  # the two draws could come from one distribution
    has_latent_input: bool = False
    has_other_input: bool = False  # its graph, its layers or its parameters already differed
    can_take_over: bool = False
    made_at: str | None = None  # the line that compiled the function, or registered the hook

    @property
    def identity(self) -> tuple[str, ...]:
        return self.process, self.verdict, self.call, str(self.at), self.aspect


class HookCall(msgspec.Struct):
    """One call of a hook of the program's."""

    hook: str
    kind: str
    at: str | None  # where it was registered
    step: int
    during: str | None
    gets_none: bool
    is_on_leaf: bool
    process: str = ""


class Print(msgspec.Struct):
    """One piece of output, and the call of torch's that was under way."""

    printed: str
    at: str | None
    step: int
    during: Site | None
    moment: int = 0
    process: str = ""


@dataclass
class Events:
    """All that one run reported, each kind in its order."""

    reports: list[CallReport] = field(default_factory=list)
    hooks: list[HookCall] = field(default_factory=list)
    prints: list[Print] = field(default_factory=list)
    windows: dict[str, list[list[float]]] = field(default_factory=dict)  # [first step, end)
    paths: dict[tuple[str, int], list[Move]] = field(default_factory=dict)  # by process and step
    unread: list[str] = field(default_factory=list)
    compiles_at: list[str] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        """Whether every step was recorded."""
        return all(windows[0][1] == math.inf for windows in self.windows.values())

    def covers(self, process: str, step: int) -> bool:
        return any(start <= step < end for start, end in self.windows.get(process, []))


def read_events(journals: Mapping[str, bytes]) -> Events:
    events = Events()
    for process, journal in journals.items():
        for entry in msgspec.json.Decoder(dict[str, Any]).decode_lines(journal):
            entry["process"] = process
            if "verdict" in entry:
                events.reports.append(msgspec.convert(entry, CallReport))
            elif "hook" in entry:
                events.hooks.append(msgspec.convert(entry, HookCall))
            elif "printed" in entry:
                events.prints.append(msgspec.convert(entry, Print))
            elif "moves" in entry:
                events.paths[process, entry["step"]] = list(map(tuple, entry["moves"]))
            elif "moves_as_in" in entry:
                events.paths[process, entry["step"]] = events.paths[process, entry["moves_as_in"]]
            elif "opens" in entry:
                events.windows.setdefault(process, []).append([entry["opens"], math.inf])
            elif "closes" in entry:
                events.windows[process][-1][1] = entry["closes"]
            elif "compiles" in entry:
                events.compiles_at.append(entry["compiles"] or "a library")
            else:
                events.unread.append(entry.get("unread", "the tracer's journal was full"))
    return events
