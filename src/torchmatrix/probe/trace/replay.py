"""Run recorded calls on their own, to prove a difference and to write its reproducer.

It takes three turns, each of which waits for the one before: `python -m ...replay FOLDER TURN...`.

1. The older build runs the trials that the host's questions call for, and stores what they show.
2. The newer build runs them and compares. For each that differs it runs the smaller forms.
3. The older build runs those forms, and takes the first that still differs as the proof.

For a hook, the older build runs excerpts of the program, and the newer one takes the first that
differs.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

import torch

from torchmatrix.probe.intercept.tensors import plain
from torchmatrix.probe.trace.differences import Mismatch, largest_of, mismatch, rounding_of
from torchmatrix.probe.trace.heading import heading
from torchmatrix.probe.trace.hook_scripts import HookScripts, registration_in
from torchmatrix.probe.trace.record import Record, TensorFile
from torchmatrix.probe.trace.shrinking import as_script, decorated, holds_values, smaller_forms
from torchmatrix.probe.trace.trials import Trial

Shown = Dict[str, Any]

_SECONDS_PER_SEARCH = 20  # of CPU time, so that a busy machine finds as much
_STEPS_OF_A_GRAPH = 6  # a generator's graph outlives the steps of its critic
_ERROR = "raises"
# To see how far rounding can move each element of a result, its inputs are shaken in float64.
_SHAKES = 3
_SHARE_OF_ROUNDING = 0.1  # by which they are
_MARGIN = 4


class Replay:
    """One turn, in the folder of one investigation."""

    def __init__(self, folder: Path, turn: int) -> None:
        self.folder, self.turn = folder, turn
        self._own = TensorFile(folder / f"turn{turn}.tensors")
        self._theirs = TensorFile(folder / f"turn{turn - 1}.tensors")
        while not (given := folder / f"turn{turn - 1}.json").exists():
            time.sleep(0.01)
        self._given = json.loads(given.read_bytes())

    def take_turn(self) -> None:
        answers = list([self._try, self._compare, self._prove][self.turn - 1]())
        partial = self.folder / f"turn{self.turn}.partial"
        partial.write_text(json.dumps(answers))
        partial.replace(partial.with_suffix(".json"))

    def _try(self) -> Iterator[dict[str, Any]]:
        for number, question in enumerate(self._given):
            deadline = time.thread_time() + _SECONDS_PER_SEARCH
            if "hooks" in question:
                yield {"number": number, **question, "excerpts": self._try_hook(question, deadline)}
                continue
            for trial, overwriter in _trials_for(
                question, _records(self.folder, question["process"])
            ):
                entry = {
                    "number": number,
                    "process": question["process"],
                    "trial": vars(trial),
                    "overwriter": overwriter,
                }
                shown, precise = self._run_as_recorded(entry)
                entry["is_faithful"] = self._is_faithful(entry, shown)
                yield {**entry, "shown": self._stored(shown), "precise": self._stored(precise)}
                if time.thread_time() > deadline:
                    break

    def _try_hook(self, question: dict[str, Any], deadline: float) -> list[tuple[str, Shown]]:
        entries = Record(self.folder, question["process"]).read()
        scripts = HookScripts(entries, question).shortest_first()
        in_time = itertools.takewhile(lambda _: time.thread_time() < deadline, scripts)
        return [(script, self._stored(_run(script, {}))) for script in in_time]

    def _compare_hook(self, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for script, stored in entry["excerpts"]:
            old, new = self._loaded(stored), _run(script, {})
            gaps = ((name, mismatch(old[name], new[name])) for name in old if name in new)
            found = next(((name, gap) for name, gap in gaps if gap), None)
            if found and _ERROR not in {**old, **new}:
                is_own = holds_values(script)
                call = registration_in(script)
                yield {
                    "number": entry["number"],
                    "site": entry["site"],
                    "shows": [found[0], *found[1][:3]],
                    "script": as_script(script, heading(call, has_own_values=is_own)),
                    "has_own_values": is_own,
                }
                return

    def _compare(self) -> Iterator[dict[str, Any]]:
        settled = set()
        for entry in self._given:
            if "excerpts" in entry:
                yield from self._compare_hook(entry)
                continue
            trial, old = Trial(**entry["trial"]), self._loaded(entry["shown"])
            site = entry["number"], trial.record["call"], trial.record["at"]
            if site in settled:
                continue
            new, precise = self._run_as_recorded(entry)
            found = _difference(old, new, trial)
            if not found or self._is_rounding(entry, old, new, precise):
                # A difference that does not come back alone is not thereby shown to be rounding.
                yield {"number": entry["number"], "agrees": bool(found) and entry["is_faithful"]}
                continue
            settled.add(site)
            shape = list(getattr(old.get(found[0]), "shape", []))
            forms = smaller_forms(trial, self._inputs(entry).read, shape, found[1].element)
            results = ((form, _run(form.statements, {})) for form in forms)
            kept = [
                [*form, self._stored(shown)]
                for form, shown in results
                if shown.get(_ERROR) == new.get(_ERROR)
            ]
            yield {
                **entry,
                "forms": kept,
                "shows": [found[0], *found[1][:3]],
                "remark": self._remark(entry, shape, found[1]),
                "size": found[1].size,
                "error": old.get(_ERROR),
            }

    def _prove(self) -> Iterator[dict[str, Any]]:
        for entry in self._given:
            if "forms" not in entry:
                yield entry
                continue
            trial, script, shows = Trial(**entry["trial"]), None, entry["shows"]
            has_own_values = False
            for form, is_own, stored in entry["forms"]:
                old = _run(form, {})
                found = _difference(old, self._loaded(stored), trial)
                if (
                    found
                    and old.get(_ERROR) == entry["error"]
                    and (is_own or found[1].aspect == shows[1])
                    and found[1].size >= min(entry["size"], 1) / 10
                ):
                    script = as_script(form, heading(trial.record["call"], has_own_values=is_own))
                    shows, has_own_values = [found[0], *found[1][:3]], is_own
                    break
            site = {
                key: trial.record[key]
                for key in ("call", "at", "library", "step", "module", "kind")
            }
            about = {
                "question": trial.question,
                "path": trial.path,
                "overwriter": entry["overwriter"],
                "remark": entry["remark"],
            }
            yield {
                "number": entry["number"],
                "site": site,
                "shows": shows,
                "script": script,
                "has_own_values": has_own_values,
                **about,
            }

    def _is_faithful(self, entry: dict[str, Any], shown: Shown) -> bool:
        """Whether it did as in the program. If not, it depends on more than was recorded."""
        trial = Trial(**entry["trial"])
        recorded = trial.record["effects"].get(trial.path)
        if trial.path in shown and isinstance(recorded, dict) and recorded.get("tensor"):
            return not mismatch(self._inputs(entry).read(recorded), shown[trial.path])
        return not shown.get(_ERROR)

    def _remark(self, entry: dict[str, Any], shape: list[int], gap: Mismatch) -> str:
        """What is special about the input at the element that differs, as at a kink or a tie."""
        trial = Trial(**entry["trial"])
        alike = [about for about in trial.tensors.values() if about["shape"] == shape]
        if trial.question == "effect" or gap.aspect != "value" or not alike:
            return ""
        first, *others = (self._inputs(entry).read(t).view(-1)[gap.element].item() for t in alike)
        given = trial.record["inputs"].items()
        equal = [path for path, value in given if type(value) in (int, float) and value == first]
        if equal or first in others:
            # An argument that was given by its place has one letter for a name.
            which = (
                f"`{equal[0]}`" if equal and len(equal[0].rstrip("_")) > 1 else "another argument"
            )
            return f"There the input is {first}, and exactly equal to {which}."
        return f"There the input is {first}." if first != first or first == round(first, 1) else ""

    def _run_as_recorded(self, entry: dict[str, Any]) -> tuple[Shown, Shown]:
        """With the inputs as they were, and again with those in float64."""
        return self._run_with(entry, lambda tensor: tensor), self._run_with(entry, _precise)

    def _run_with(self, entry: dict[str, Any], alter: Callable[[Any], Any]) -> Shown:
        trial, inputs = Trial(**entry["trial"]), self._inputs(entry)

        def write(path: str) -> str:
            return decorated(f"load({path!r})", trial.tensors[path], path.startswith("parameters["))

        try:
            statements = trial.statements(write)
        except KeyError:  # an input that could not be read
            return {_ERROR: "unread"}
        return _run(statements, {"load": lambda path: alter(inputs.read(trial.tensors[path]))})

    def _inputs(self, entry: dict[str, Any]) -> TensorFile:
        return Record(self.folder, entry["process"]).tensors

    def _stored(self, shown: Shown) -> dict[str, Any]:
        return {k: self._own.add(v) if torch.is_tensor(v) else v for k, v in shown.items()}

    def _loaded(self, stored: dict[str, Any]) -> Shown:
        return {k: self._theirs.read(v) if isinstance(v, dict) else v for k, v in stored.items()}

    def _is_rounding(self, entry: dict[str, Any], old: Shown, new: Shown, precise: Shown) -> bool:
        """Whether the builds agree in float64, and rounding can move each element that far."""
        trial = Trial(**entry["trial"])
        effects = trial.record["effects"].values()
        if any(isinstance(one, dict) and "generator" in one for one in effects):
            return False  # a draw in float64 is another draw
        if precise.get(_ERROR) or _difference(self._loaded(entry["precise"]), precise, trial):
            return False
        types = [getattr(torch, t["dtype"][len("torch.") :]) for t in trial.tensors.values()]
        rounding = max([_least_rounding(trial), *map(rounding_of, types)])
        generator = torch.Generator().manual_seed(0)

        def shake(tensor: Any) -> Any:
            if not tensor.is_floating_point():
                return tensor
            noise = torch.randn(tensor.shape, generator=generator, dtype=torch.float64)
            return tensor.double() * (1 + _SHARE_OF_ROUNDING * rounding * noise)

        others = [old, *(self._run_with(entry, shake) for _ in range(_SHAKES))]
        leeways = {
            name: _leeway(exact, [other.get(name) for other in others])
            for name, exact in precise.items()
            if torch.is_tensor(exact) and exact.is_floating_point()
        }
        return not _difference(old, new, trial, leeways)


def _precise(tensor: Any) -> Any:
    return tensor.double() if tensor.is_floating_point() else tensor


def _leeway(exact: Any, others: list[Any]) -> Any:
    alike = (other for other in others if getattr(other, "shape", None) == exact.shape)
    gaps = ((other - exact).abs().nan_to_num(0, 0, 0).double() for other in alike)
    return _MARGIN * functools.reduce(torch.max, gaps, torch.zeros_like(exact).double())


def _least_rounding(trial: Trial) -> float:
    return rounding_of(torch.bfloat16) if trial.record["source"].get("autocast") else 0.0


def _run(statements: str, names: dict[str, Any]) -> Shown:
    shown: Shown = {}

    def show(name: str, value: Any) -> None:
        is_plain = isinstance(value, (type(None), bool, int, float, list))
        shown[name] = plain(value) if torch.is_tensor(value) else value if is_plain else str(value)

    try:
        exec(statements, {"torch": torch, "show": show, **_helpers(), **names})
    except Exception as error:
        shown[_ERROR] = type(error).__name__
    return shown


@functools.lru_cache(maxsize=None)
def _helpers() -> dict[str, Any]:
    """What a reproducer defines for itself."""
    names: dict[str, Any] = {}
    exec(as_script("# unpack(", ""), names)
    return {"unpack": names["unpack"]}


def _difference(
    old: Shown, new: Shown, trial: Trial, leeways: Shown | None = None
) -> tuple[str, Mismatch] | None:
    """The first thing shown that differs. A trial about an error looks at nothing else."""
    if old.get(_ERROR) != new.get(_ERROR):
        is_asked = trial.aspect == "error"
        return (
            (_ERROR, Mismatch("error", old.get(_ERROR) or "", new.get(_ERROR) or ""))
            if is_asked
            else None
        )
    if trial.aspect == "error":
        return None
    scale = 0.1 * max(map(largest_of, old.values()), default=0) if trial.question != "effect" else 0
    rounding = _least_rounding(trial)
    for name in (name for name in old if name in new):
        leeway = (leeways or {}).get(name)
        if gap := mismatch(old[name], new[name], scale=scale, rounding=rounding, leeway=leeway):
            return name, gap
    return None


@functools.lru_cache(maxsize=None)
def _records(folder: Path, process: str) -> dict[int, dict[str, Any]]:
    return {
        record["index"]: record for record in Record(folder, process).read() if "index" in record
    }


def _trials_for(
    question: dict[str, Any], records: dict[int, dict[str, Any]]
) -> Iterator[tuple[Trial, Any]]:
    """Each with the place of the call that overwrote its tensor, if it is about one."""
    is_given_gradients = question["kind"] == "hook" and question["is_in_backward"]
    if question["kind"] != "backward" and not is_given_gradients:
        record = records[question["record"]]
        if record["source"]:
            yield (
                Trial(record, "effect", question["path"], question["aspect"], question["other"]),
                None,
            )
        return
    steps, is_error = set(question["steps"]), question["aspect"] == "error"
    earlier = {step - back for step in steps for back in range(_STEPS_OF_A_GRAPH)} - steps
    nearby = [r for some in (steps, earlier) for r in records.values() if r["step"] in some]
    in_graph = [r for r in nearby if r["source"] and r["is_innermost"] and _has_gradient(r)]
    if is_error:
        for record in nearby:
            for index, path in record["overwrites"]:
                if _has_gradient(records[index]):
                    site = {key: record[key] for key in ("call", "at")}
                    yield Trial(records[index], "overwrite", path, "error"), site
    questions = ["gradient", *(["second backward"] if is_error else [])]
    passes = [r["inputs"] for r in nearby if r["kind"] == "backward"]
    if any(
        given.get("create_graph", given.get("d")) is True for given in passes
    ):  # by name or place
        questions.append("second derivative")
    by_site: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for record in in_graph:
        if record["call"] not in question["known"]:
            by_site.setdefault((record["call"], record["at"], record["module"]), []).append(record)
    # Every site once before any of them twice, since the time may run out.
    for record in filter(None, itertools.chain(*itertools.zip_longest(*by_site.values()))):
        yield from (
            (Trial(record, asked, aspect=question["aspect"] if is_error else "value"), None)
            for asked in questions
        )
        if ("nan" in question["old"]) != ("nan" in question["new"]):
            yield Trial(record, "gradient", is_at_pole=True), None


def _has_gradient(record: dict[str, Any]) -> bool:
    trial = Trial(record, "gradient")
    is_computed = record["kind"] in ("function", "forward") or not record["source"]["role"]
    return (
        is_computed
        and bool(trial.outputs)
        and any(t["requires_grad"] for t in trial.tensors.values())
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for turn in sys.argv[2:]:
        Replay(Path(sys.argv[1]), int(turn)).take_turn()
    os._exit(0)  # torch 1.8 can hang as it exits
