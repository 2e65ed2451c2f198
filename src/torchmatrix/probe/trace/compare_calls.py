"""The newer build's part: compare each call with the leader's, and take over the leader's effects.

Because every value is taken over, rounding never adds up, and one cause does not hide the next.
A difference in a value is a *finding*. One that may do no harm is *latent*: None for zeros, shared
memory, or the state that a generator is left in. Those are taken over only for the calls that the
host names, so that it can see which symptoms then go away. Whatever else is taken over beyond
rounding is reported as *taken*, so that it cannot pass for drift.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import re
import threading
from collections import Counter, deque
from typing import Any, NamedTuple

import torch

from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.intercept.names import name_within
from torchmatrix.probe.intercept.tensors import autocast_type, describe, plain, version_of
from torchmatrix.probe.trace.differences import (
    Mismatch,
    is_one_distribution,
    is_zeros,
    largest_of,
    mismatch,
    rounding_of,
)
from torchmatrix.probe.trace.parts import (
    Part,
    Parts,
    has_state,
    is_layer,
    owner_of,
    parts_of,
    parts_of_result,
    role_of,
)
from torchmatrix.probe.trace.recording import Recording, sharing
from torchmatrix.probe.trace.scene import Scene
from torchmatrix.probe.trace.steps import next_draws
from torchmatrix.probe.trace.strays import Strays

_LOOK_AHEAD = 4  # a library may make a few more calls on one release than on another
_MOST_REPORTS = 200  # of one difference at one line
_SHARE_OF_STEP = 0.1  # a gradient that is rounding beside this share of the largest is zero
_BACKWARD_ROUNDING = 2e-3
_UNINITIALISED = re.compile(r".*\.(?:(?:new_)?empty\w*|new|resize_\w*|to_empty|skip_init)")
_OVERWRITING = re.compile(r"torch\.nn\.init\..*|.*[a-z]_|.*\.(?:__setitem__|new_\w+|\w+_like)")
_FILLING = re.compile(
    r"torch\.nn\.init\..*|.*\.(?:__setitem__|new_\w+|\w+_like"
    r"|(?:fill|zero|copy|set|normal|uniform|random|bernoulli|exponential)_)"
)
_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)
_TRAINED = ("parameters[", "buffers[", "optimizer.")


class _Begun(NamedTuple):
    site: dict[str, Any]
    record: dict[str, Any]
    inputs: Parts
    versions: dict[str, int]
    is_comparable: bool  # its inputs equal the leader's, or were made to
    latent_inputs: dict[str, str]  # the aspect in which each still differs
    strays: int  # how many there had been


class CallComparer(Recording):
    """Follows the record of one process."""

    def __init__(self, scene: Scene, process: str) -> None:
        super().__init__(scene, process)
        self._queues: dict[tuple[Any, ...], deque[dict[str, Any]]] = {}
        self._windows: list[list[float]] = []
        self._growing, self._first_unread_step = self.record.as_it_grows(), 0.0
        self._reading = threading.Lock()
        self._strays = Strays()
        self._reports: Counter[tuple[Any, ...]] = Counter()
        self._last_error = 0
        self._met: set[tuple[int, bool]] = set()  # the trained tensors that this window has met
        self._last_step = 0
        self._rounding = 0.0  # of the coarsest type that the run has computed in

    def _read_through(self, step: int) -> None:
        with self._reading:
            while step >= self._first_unread_step:
                entries, reached = next(self._growing)
                for entry in entries:
                    if "opens" in entry:
                        self._windows.append([entry["opens"], math.inf])
                    elif "closes" in entry:
                        self._windows[-1][1] = entry["closes"]
                records = [entry for entry in entries if "index" in entry]
                for record in sorted(records, key=lambda record: record["index"]):
                    self._queues.setdefault(_key(record), deque()).append(record)
                self._strays.expect(records)
                self._first_unread_step = reached

    def is_open_at(self, step: int) -> bool:
        if step >= self._first_unread_step:
            self._read_through(step)
        begun = bisect.bisect(self._windows, [step, math.inf, math.inf])
        start, end = self._windows[begun - 1] if begun else (math.inf, math.inf)
        return start <= step < max(end, start + 1)

    def before(self, call: Call, site: dict[str, Any]) -> _Begun | None:
        queue = self._queues.get(_key(site))
        if not queue:
            self._strays.add(call, site)
            return None
        inputs = parts_of(call, is_before=True)
        versions = {p: version_of(x.value) for p, x in inputs.items() if torch.is_tensor(x.value)}
        ahead = 1 if call.kind == "hook" else _LOOK_AHEAD  # the order of a hook's calls matters
        for skipped, record in enumerate(itertools.islice(queue, ahead)):
            if record["at"] == queue[0]["at"] or record["at"] == site["at"]:
                gaps = self._gaps(call, record["inputs"], inputs)
                if not any(map(_is_real, gaps.values())):
                    for _ in range(skipped):
                        queue.popleft()
                    break
        else:
            gaps = self._gaps(call, queue[0]["inputs"], inputs)
        record = queue.popleft()
        if call.kind == "hook":
            self._compare_arguments(call, site, record, inputs, gaps)
            return None
        if call.is_torchs and call.kind == "forward":
            record = _without(record, {path for path, gap in gaps.items() if _is_mask(gap)})
            gaps = {path: gap for path, gap in gaps.items() if path in record["inputs"]}
        unequal = [(path, gap) for path, gap in gaps.items() if gap and _is_real(gap)]
        if unequal and not self._may_force(call, site, record):
            self._strays.add(call, site)
            return None
        self._strays.meet(record)
        is_taken = {
            path: self._take_over(inputs[path], record["inputs"][path])
            for path, gap in gaps.items()
            if gap is None or _is_real(gap)
        }
        for path, gap in unequal[:1]:
            if self._is_symptom(call, site, path, gap):
                self._report("symptom", call, site, record, path, inputs[path], gap)
        if site["step"] != self._last_step and not self.is_open_at(site["step"] - 1):
            self._met.clear()
        self._last_step = site["step"]
        for path, gap in unequal:
            if is_taken[path] and not self._is_expected(call, site, path, inputs[path], gap):
                self._report("taken", call, site, record, path, inputs[path], gap)
        self._met.update(filter(None, itertools.starmap(_trained, inputs.items())))
        # A tensor that takes over numbers keeps its own type.
        is_comparable = all(is_taken[path] and gap.aspect != "dtype" for path, gap in unequal)
        is_comparable &= all(map(_is_readable, record["inputs"].values()))
        latent = {path: gap.aspect for path, gap in gaps.items() if gap and not _is_real(gap)}
        return _Begun(site, record, inputs, versions, is_comparable, latent, self._strays.count)

    def after(self, call: Call, begun: _Begun, result: Any, error: Exception | None) -> bool:
        site, record = begun.site, begun.record
        if (error and type(error).__name__) != record["error"]:
            return self._after_error(call, begun, error)
        if error and call.kind == "constructor":
            return False
        expected = {**record["inputs"], **record["effects"]}
        effects = {**parts_of(call), **({} if error else parts_of_result(call, result))}
        if not has_state(call):
            untouched = {
                p for p, was in begun.versions.items() if version_of(begun.inputs[p].value) == was
            }
            effects = {
                p: x for p, x in effects.items() if p in record["effects"] or p not in untouched
            }
        gaps = self._gaps(call, expected, effects, record["inputs"])
        if call.is_torchs:
            gaps = {path: gap for path, gap in gaps.items() if not _was_not_asked_for(path, gap)}
        # The graph of a window's first backward pass may have been built before the window.
        is_warming_up = call.kind == "backward" and self._opens_later_window(site["step"])
        is_meaningful = not (is_warming_up or _UNINITIALISED.fullmatch(call.name))
        is_judged = begun.is_comparable and is_meaningful
        findings = [
            (path, gap)
            for path, gap in gaps.items()
            if gap and _is_real(gap) and gap.aspect != "random"
        ]
        if findings and is_judged:
            path, worst = max(
                findings,
                key=lambda pair: (".state[" not in pair[0], pair[1].size, pair[0] == "result"),
            )
            is_random = any(
                isinstance(v, dict) and "generator" in v for v in record["effects"].values()
            )
            is_alike = is_random and is_one_distribution(
                self._value_of(expected[path]), effects[path].value
            )
            more = {
                "is_random": is_random,
                "is_alike": is_alike,
                "has_latent_input": "none" in begun.latent_inputs.values(),
                "has_other_input": self._has_other_input(call, begun, path),
            }
            self._report("finding", call, site, record, path, effects[path], worst, **more)
        for path, gap in gaps.items():
            if gap is None or (_is_real(gap) and (findings or gap.aspect != "random")):
                is_taken = self._take_over(effects[path], expected[path])
                if gap and gap.aspect != "random" and is_taken and is_meaningful and not is_judged:
                    self._report("taken", call, site, record, path, effects[path], gap)
            elif is_judged or gap.aspect == "random":
                self._handle_latent(call, begun, path, effects[path], expected[path], gap)
        if is_judged:
            self._compare_structure(call, begun, effects)
        is_detached = "result" in effects and call.result is not result
        if not is_detached and any(_alters_graph(call, *pair) for pair in gaps.items()):
            self._strays.note_other_graph(site["step"])
        return False

    def _compare_arguments(
        self,
        call: Call,
        site: dict[str, Any],
        record: dict[str, Any],
        given: Parts,
        gaps: dict[str, Mismatch | None],
    ) -> None:
        """A hook's are not taken over, which would hide the call that computed them."""
        found = [(path, gap) for path, gap in gaps.items() if gap and gap.aspect != "random"]
        for path in sorted(given.keys() ^ record["inputs"].keys()):
            sides = ("absent", "there") if path in given else ("there", "absent")
            found.append((path, Mismatch("presence", *sides)))
        for path, gap in found[:1]:
            other = {"has_other_input": self._strays.has_other_graph(site["step"])}
            self._report("latent", call, site, record, path, Part(None), gap, **other)

    def _has_other_input(self, call: Call, begun: _Begun, path: str) -> bool:
        """Whether what it works on differed before it began, in more than the values compared."""
        if call.kind == "backward":
            return self._strays.has_other_graph(begun.site["step"])
        if call.kind == "forward" and not is_layer(call.owner):
            self._strays.leave(begun.record)
            return self._strays.count > begun.strays
        if call.kind == "constructor" and path.startswith(("parameters[", "buffers[")):
            return role_of(call.owner) == "optimizer" or isinstance(call.owner, _CONTAINERS)
        return False

    def _after_error(self, call: Call, begun: _Begun, error: Exception | None) -> bool:
        """Of the calls that an error passes through, the innermost is reported."""
        record = begun.record
        identity = id(error) if error else hash((record["error"], record["step"]))
        if identity != self._last_error:
            gap = Mismatch("error", record["error"] or "", type(error).__name__ if error else "")
            other = {"has_other_input": self._has_other_input(call, begun, "result")}
            self._report("finding", call, begun.site, record, "result", Part(None), gap, **other)
        self._last_error = identity
        goes_on = (
            self.scene.settings["fatal"] in (type(error).__name__, "SystemExit")
            and not record["error"]
        )
        if goes_on and call.name.endswith("backward"):
            for path, part in parts_of(call).items():
                if path in record["effects"]:
                    self._take_over(part, record["effects"][path])
            return True
        return False

    def _handle_latent(
        self, call: Call, begun: _Begun, path: str, part: Part, stored: Any, gap: Mismatch
    ) -> None:
        can_take_over = gap.aspect in ("none", "random")
        given = [begun.latent_inputs.get(path)] if can_take_over else begun.latent_inputs.values()
        if gap.aspect in given:
            return  # the call only passes it on
        can_detach = (path, gap.aspect, gap.new) == ("result", "requires_grad", "True")
        can_take_over |= can_detach
        self._report(
            "latent", call, begun.site, begun.record, path, part, gap, can_take_over=can_take_over
        )
        if can_detach and call.name in self.scene.settings["take_over"]:
            call.result = part.value.detach()
        elif can_take_over and call.name in self.scene.settings["take_over"]:
            earlier = begun.inputs.get(path, Part(None)).value
            if gap.aspect == "none" and part.put and torch.is_tensor(earlier) and stored:
                part.put(earlier)  # the same tensor, since something else may hold it too
                part = part._replace(value=earlier)
            self._take_over(part, stored)

    def _compare_structure(self, call: Call, begun: _Begun, effects: Parts) -> None:
        """Which effects there are, and which of them share memory with an input."""
        site, record = begun.site, begun.record
        theirs, ours = record["shares"], sharing(begun.inputs, effects)
        for path, part in effects.items():
            if (path in theirs) != (path in ours) and path in {
                **record["inputs"],
                **record["effects"],
            }:
                gap = Mismatch("sharing", str(path in theirs), str(path in ours))
                can_take_over = path in ours and (part.put is not None or path == "result")
                more = {"can_take_over": can_take_over, "other": theirs.get(path) or ours[path]}
                self._report("latent", call, site, record, path, part, gap, **more)
                if can_take_over and call.name in self.scene.settings["take_over"]:
                    if part.put:
                        part.put(part.value.detach().clone())
                    else:
                        call.result = call.result.clone()
        gone = {
            path
            for path, value in record["effects"].items()
            if value is not None or path.startswith("result")
        } - effects.keys()
        new = (
            effects.keys()
            - record["effects"].keys()
            - record["inputs"].keys()
            - begun.inputs.keys()
        )
        for path in [*sorted(gone), *sorted(new)][:1]:
            gap = Mismatch("presence", "there", "absent")
            gap = gap if path in gone else Mismatch("presence", "absent", "there")
            self._report("latent", call, site, record, path, Part(None), gap, can_take_over=False)

    def _gaps(
        self, call: Call, stored: dict[str, Any], parts: Parts, before: dict[str, Any] | None = None
    ) -> dict[str, Mismatch | None]:
        """Each part that is not the leader's to the bit. It has None if that is only rounding."""
        pairs = {}
        for path, part in parts.items():
            if path in stored and not self._is_identical(stored[path], part.value):
                new = (
                    part.value.get_state()
                    if isinstance(part.value, torch.Generator)
                    else part.value
                )
                pairs[path] = (
                    self._value_of(stored[path]),
                    plain(new) if torch.is_tensor(new) else new,
                )
        is_backward = call.kind in ("backward", "hook")
        gradients = [path for path in parts if is_backward or path.endswith(".grad")]
        least = 0.0
        if not pairs.keys().isdisjoint(gradients):
            sizes = (largest_of(self._value_of(stored.get(path))) for path in gradients)
            least = _SHARE_OF_STEP * max(sizes)
        is_coarse = is_backward or call.kind == "forward" or autocast_type() is not None
        rounding = max(
            self._rounding if is_coarse else 0.0, _BACKWARD_ROUNDING if is_backward else 0.0
        )
        gaps: dict[str, Mismatch | None] = {}
        for path, (old, new) in pairs.items():
            value, about = parts[path].value, stored[path]
            if isinstance(value, torch.Generator):
                is_same = value.device.type == "cpu" and next_draws(old) == next_draws(new)
                gaps[path] = None if is_same else Mismatch("random", "", "")
            elif (old is None and is_zeros(new)) or (new is None and is_zeros(old)):
                gaps[path] = Mismatch(
                    "none", "None" if old is None else "zeros", "None" if new is None else "zeros"
                )
            else:
                is_step = (
                    before and call.name.endswith(".step") and isinstance(before.get(path), dict)
                )
                was = self._value_of(before[path]) if before and is_step else None
                scale = least if path in gradients else 0.0
                gap = mismatch(old, new, rounding=rounding, scale=scale, was=was)
                if not gap and isinstance(about, dict) and torch.is_tensor(value):
                    gap = _other_trait(about, value)
                gaps[path] = gap
        return gaps

    def _is_identical(self, stored: Any, value: Any) -> bool:
        if isinstance(value, torch.Generator):
            stored, value = stored and stored.get("generator"), value.get_state()
        if not torch.is_tensor(value) or not isinstance(stored, dict):
            return not torch.is_tensor(value) and bool(stored == value)
        if value.dtype in (torch.float16, torch.bfloat16):
            self._rounding = max(self._rounding, rounding_of(value.dtype))
        about = describe(value)[0]
        is_read = about["tensor"] and stored["tensor"]
        return not is_read or {**about, "offset": stored["offset"]} == stored

    def _value_of(self, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        about = stored.get("generator", stored)
        return self.tensors.read(about) if about["tensor"] else None

    def _take_over(self, part: Part, stored: Any) -> bool:
        """Give the part the leader's value. Returns whether that was possible."""
        ours, theirs = part.value, self._value_of(stored)
        with contextlib.suppress(Exception):
            if isinstance(ours, torch.Generator):
                ours.set_state(theirs)
            elif torch.is_tensor(ours) and isinstance(theirs, (int, float)):  # a count of steps
                ours.data.fill_(theirs)
            elif torch.is_tensor(ours) and torch.is_tensor(theirs) and ours.layout == torch.strided:
                if ours.shape != theirs.shape:
                    return False
                if isinstance(ours, torch.nn.Parameter):
                    ours.requires_grad = stored["requires_grad"]
                ours.data.copy_(theirs)  # through `.data`, so that autograd sees no edit
            elif part.put:
                if torch.is_tensor(theirs):
                    theirs = theirs.to(stored.get("device", "cpu"))
                    theirs = theirs.to_sparse(1) if "layout" in stored else theirs
                part.put(theirs)
            else:
                return False
            return True
        return False

    def _may_force(self, call: Call, site: dict[str, Any], record: dict[str, Any]) -> bool:
        """Whether it is surely the same call, though its inputs differ.

        Inside torch, or at another line of a library, it may just be another way to compute. An
        optimiser's step is the program's, though torch's wrapper of it makes the call.
        """
        if call.is_torchs and call.kind != "forward" and role_of(owner_of(call)) != "optimizer":
            return False
        return (site["at"], site["library"]) == (record["at"], record["library"])

    def _is_symptom(self, call: Call, site: dict[str, Any], path: str, gap: Mismatch) -> bool:
        """An input that differs for no reason that is known yet."""
        # A later window begins with whatever has drifted since the last one.
        is_in_first_window = site["step"] < self._windows[0][1]
        may_be_garbage = gap.aspect == "value" and _OVERWRITING.fullmatch(call.name)
        is_torchs_choice = call.is_torchs and not path.startswith(("parameters[", "buffers["))
        return is_in_first_window and not (may_be_garbage or is_torchs_choice)

    def _is_expected(
        self, call: Call, site: dict[str, Any], path: str, part: Part, gap: Mismatch
    ) -> bool:
        """An input that is about to be filled, or what has drifted since the last window.

        The light log keeps watch on the latter, up to its first use in this window.
        """
        if gap.aspect == "random" or (_FILLING.fullmatch(call.name) and path in ("a", "tensor")):
            return True
        if site["step"] < self._windows[0][1] or not math.isfinite(gap.size):
            return False
        if trained := _trained(path, part):
            return trained not in self._met
        is_in_graph = torch.is_tensor(part.value) and part.value.requires_grad
        return is_in_graph and self._opens_later_window(site["step"])

    def _opens_later_window(self, step: int) -> bool:
        return step > 1 and not self.is_open_at(step - 1)

    def _report(
        self,
        verdict: str,
        call: Call,
        site: dict[str, Any],
        record: dict[str, Any],
        path: str,
        part: Part,
        gap: Mismatch,
        **more: Any,
    ) -> None:
        key = verdict, call.name, site["at"], gap.aspect
        if self._reports[key, site["step"]] or self._reports[key] >= _MOST_REPORTS:
            return
        self._reports.update([key, (key, site["step"])])
        tensor = part.value if part.owner is None else part.owner
        name = self.scene.names.of_parameter(tensor) if torch.is_tensor(tensor) else None
        if not name and isinstance(owner_of(call), torch.nn.Module):
            name = name_within(owner_of(call), tensor)
        suffix = re.sub(r"^.*\['(\w+)'\]$", r"'s \1", path) if ".state[" in path else ""
        label = name and name + (".grad" if path.endswith(".grad") else suffix)
        self.events.write(
            {
                **site,
                **gap._replace(size=min(gap.size, 1e9))._asdict(),
                **more,
                "verdict": verdict,
                "is_in_backward": self.is_in_backward,
                "kind": call.kind,
                "record": record["index"],
                "path": path,
                "label": label or path,
                "set_up_by": self.retained_at.get(id(part.owner)),
            }
        )


def _key(site: dict[str, Any]) -> tuple[Any, ...]:
    """Without the line, since Pythons disagree on the line of a call that spans several."""
    function = "" if site["function"].startswith("<") else site["function"]
    return site["step"], site["module"], function, site["call"]


def _trained(path: str, part: Part) -> tuple[int, bool] | None:
    """What tells one piece of a training's state from another: a tensor, or its gradient."""
    if path.endswith(".grad"):
        return id(part.owner), True
    is_leaf = torch.is_tensor(part.value) and part.value.requires_grad and part.value.is_leaf
    return (id(part.value), False) if is_leaf or path.startswith(_TRAINED) else None


def _is_real(gap: Mismatch | None) -> bool:
    return gap is not None and gap.aspect not in ("none", "requires_grad", "class")


def _alters_graph(call: Call, path: str, gap: Mismatch | None) -> bool:
    if gap is None or call.is_torchs or not path.startswith("result"):
        return False
    return gap.aspect == "requires_grad" or call.kind == "compiled"


def _is_mask(gap: Mismatch | None) -> bool:
    """Some releases hand a mask to their own layers as booleans, and others as numbers to add."""
    return gap is not None and gap.aspect == "dtype" and "torch.bool" in (gap.old, gap.new)


def _was_not_asked_for(path: str, gap: Mismatch | None) -> bool:
    """Some releases ask their own layers for more than they use, such as attention's weights."""
    return gap is not None and gap.aspect == "presence" and path.startswith("result[")


def _without(record: dict[str, Any], paths: set[str]) -> dict[str, Any]:
    inputs = {path: value for path, value in record["inputs"].items() if path not in paths}
    return {**record, "inputs": inputs}


def _other_trait(stored: dict[str, Any], tensor: Any) -> Mismatch | None:
    """How a tensor with the leader's numbers differs from the leader's."""
    ours = describe(tensor)[0]
    usual = {"layout": "torch.strided", "requires_grad": False, "class": "Tensor"}
    for trait, default in usual.items():
        old, new = (str(about.get(trait, default)) for about in (stored, ours))
        if old != new:
            is_freezing = trait == "requires_grad" and isinstance(tensor, torch.nn.Parameter)
            return Mismatch("trainable" if is_freezing else trait, old, new)
    return None


def _is_readable(stored: Any) -> bool:
    return not isinstance(stored, dict) or "generator" in stored or bool(stored["tensor"])
