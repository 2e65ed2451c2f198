"""How a run ended: of all its processes' errors, the one that counts."""

import json
import re
import signal
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torchmatrix import processes
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.observation import Observation
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.runs.script_run import ScriptRun

Entry = dict[str, Any]

# What a rank raises because another one has gone.
_LOST_A_PEER = re.compile(r"(?i)connection (?:closed|reset)|broken pipe|failed to recv|read error")
# Python says this of the module after -m, and raises nothing.
_NOT_FOUND = re.compile(
    r"\S*python[\d.]*: (?P<why>No module named .*|Error while finding module specification .*)"
)


def ending_of(code: int) -> Observation:
    if code == 0:
        return {"outcome": "returned"}
    if code > 0:
        return {"outcome": "raised", "error": {"type": "SystemExit", "text": str(code)}}
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if name in ("SIGKILL", "SIGTERM", "SIGINT"):
        raise CannotMeasure(f"was ended from outside ({name}), perhaps for lack of memory")
    return {"outcome": "crashed", "reason": name}


def entries_by_process(journals: Mapping[str, bytes]) -> dict[str, list[Entry]]:
    """The main process first, and rank 2 before rank 10."""
    names = sorted(journals, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    return {name: list(map(json.loads, journals[name].split(b"\n")[:-1])) for name in names}


def add_error(run: ScriptRun, entries: list[Entry]) -> None:
    errors = [entry for entry in entries if "error" in entry]
    if run.exit_code <= 0:
        _print_survived(run, errors)
    elif not errors:
        _check_module_was_found(run)
    elif code := (first := min(errors, key=remoteness))["exit_of_child"]:
        run.exit_code, run.observation = code, ending_of(code)
    else:
        _check_error(run, first)
        run.observation["error"], run.error_place = first["error"], first["place"]
        run.missing_module = first["missing"]


def remoteness(entry: Entry) -> tuple[bool, bool, bool]:
    """A launcher's report and a lost connection only follow from the error that counts."""
    lost_a_peer = bool(_LOST_A_PEER.search(entry["error"]["text"]))
    return lost_a_peer, entry["exit_of_child"] is not None, entry["place"] is None


def _print_survived(run: ScriptRun, errors: list[Entry]) -> None:
    """In `python a.py; python b.py`, an error of the first does not show in the exit code."""
    lines = ""
    for entry in (entry for entry in errors if entry["exit_of_child"] is None):
        _check_error(run, entry)
        lines += f"\n{entry['error']['type']}: {entry['error']['text']}\n"
    run.printed["stderr"] = replace(run.printed["stderr"], head=run.printed["stderr"].head + lines)


def _check_module_was_found(run: ScriptRun) -> None:
    if found := _NOT_FOUND.search(processes.last_line(str(run.printed["stderr"]))):
        way_out = "check its name, or add its package with --with"
        if "torch.distributed.run" in found["why"]:
            way_out = "before torch 1.9, the launcher is `python -m torch.distributed.launch`"
        raise CannotMeasure(f"Python cannot start it ({found['why']}); {way_out}")


def _check_error(run: ScriptRun, entry: Entry) -> None:
    error, place = entry["error"], entry["place"]
    if entry["unreadable"]:
        raise CannotMeasure(
            f"Python {run.build.python} cannot read {place} ({error['text']}); "
            "declare requires-python, or give --python-version"
        )
    if entry["waits_for_input"]:
        raise CannotMeasure(
            f"it waits for input at {place}, and there is none; pass that as arguments or in a file"
        )
    if entry["library"]:
        raise CannotMeasure(
            f"{entry['library']} cannot be imported{f' at {place}' if place else ''} "
            f"({error['type']}{essence(error['text'], ': ')}); give this build a version that "
            f"suits it, with --with '{run.build.version}:NAME==VERSION'"
        )
