"""Run the user's code once under the triggers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_version

from torchmatrix import processes
from torchmatrix.changes.coverage import Omission
from torchmatrix.corpus.firings import Firing, firings_in
from torchmatrix.probe.any_pytest import TEST_MARK
from torchmatrix.probe.check.starting import JOURNAL
from torchmatrix.probe.journal import FULL
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.source.text import lines_of
from torchmatrix.source.trees import tree_of
from torchmatrix.text import count
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.launch.launcher import Ended, Launcher
from torchmatrix.usercode.launch.patience import after_last
from torchmatrix.usercode.launch.programs import Module, Program, ScriptFile
from torchmatrix.usercode.runs.ending import remoteness

PYTEST = "pytest"
_REST = "the rest of the run"


@dataclass
class WatchedRun:
    """What the triggers found in one run, and what kept them from seeing all of it."""

    firings: list[Firing] = field(default_factory=list)
    steps: int = 0
    local_version: str = ""  # `+cu121`, which the targets are taken to have too
    was_watched: bool = False
    is_interrupted: bool = False
    holes: list[Omission] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)


def run_watched(
    launcher: Launcher,
    program: Program,
    arguments: Sequence[str],
    settings: Mapping[str, Any],
    seed: bool = False,
    timeout: float | None = None,
) -> WatchedRun:
    """`settings` are for probe/check/starting.py. An interrupted run keeps what it has found.

    `timeout` is for one test of a suite. Without it, a run may go on for as long as it works.
    """
    run = WatchedRun()
    with launcher.store.scratch() as folder:
        try:
            ended = launcher.launch(
                program.start(arguments, folder),
                folder,
                after_last(folder / TEST_MARK, timeout) if timeout else bool,
                {"trace": False, "check": {**settings, "is_eager": True}, "seed": seed},
                skip_installs=not isinstance(program, ScriptFile),
                idle_limit=None if timeout else DEFAULT_TIMEOUT,
            )
        except KeyboardInterrupt:
            run.is_interrupted, ended = True, None
        messages, entries = _entries(folder, "messages"), _entries(folder, JOURNAL)
    if other := next((m["other_python"] for m in messages if "other_python" in m), None):
        reason = f"it imports the torch of {other}; give that interpreter with --python"
        return WatchedRun(holes=[Omission("the command", reason, True)])
    own = launcher.environment.build.version
    imported = {entry["watching"].partition("+")[0] for entry in entries if "watching" in entry}
    if strays := sorted(version for version in imported if not _is_release(version, own)):
        reason = f"it imports torch {strays[0]} in place of {own}; is that on PYTHONPATH?"
        return WatchedRun(holes=[Omission("the run", reason, True)])
    run.firings = firings_in(entries)
    for entry in entries:
        _add(run, entry)
    for file in _unparsed_files(entries):
        reason = "the Python that runs torchmatrix cannot parse it; install it on a newer one"
        run.holes.append(Omission(f"what depends on the text of {file}", reason))
    if why := _why_cut_short(program, ended, messages, timeout):
        has_failures = _is_pytest(program) and ended and ended.exit_code == 1 and not ended.obstacle
        rest = "the rest of each test that failed" if has_failures else _REST
        run.holes.insert(0, Omission(rest if run.was_watched else "the run", why, True))
    elif not run.was_watched:
        run.holes.append(Omission("the run", "it never imported torch", True))
    return run


def _unparsed_files(entries: Sequence[Mapping[str, Any]]) -> set[str]:
    asking = (entry["found"] for entry in entries if entry.get("found", {}).get("asks"))
    files = {found["own"][0]: found["at"].rpartition(":")[0] for found in asking if found["own"]}
    return {name for file, name in files.items() if lines_of(file) and not tree_of(file)}


def _is_release(version: str, release: str) -> bool:
    return canonicalize_version(version) == canonicalize_version(release)


def _is_pytest(program: Program) -> bool:
    return isinstance(program, Module) and program.module == PYTEST


def _entries(folder: Path, suffix: str) -> list[dict[str, Any]]:
    contents = (path.read_bytes() for path in sorted(folder.glob(f"*.{suffix}")))
    return [json.loads(line) for content in contents for line in content.split(b"\n")[:-1]]


def _add(run: WatchedRun, entry: dict[str, Any]) -> None:
    if "watching" in entry:
        run.was_watched, run.local_version = True, "".join(entry["watching"].partition("+")[1:])
    run.steps = max(run.steps, entry.get("steps", 0), entry.get("stopped", 0))
    if "stopped" in entry:
        run.left_out.append(Omission(f"what follows {count(run.steps, 'step')}", "--max-steps"))
    elif "left_out" in entry:
        run.left_out.append(Omission(*entry["left_out"]))
    elif "compiles" in entry:
        reason = "`torch.export` cannot work while they are watched"
        run.holes.append(Omission(f"functions and layers after {entry['compiles']}", reason))
    elif fault := entry.get("fault"):
        where = f" at {fault['at']}" if fault["at"] else ""
        reason = f"a fault of torchmatrix{where}, in {fault['trigger']}: {fault['error']}"
        run.holes.append(Omission(fault["cause"] or "some causes", reason, True))
    elif entry == FULL:
        run.holes.append(Omission(_REST, "there are too many findings", True))


def _why_cut_short(
    program: Program, ended: Ended | None, messages: list[dict[str, Any]], timeout: float | None
) -> str | None:
    if ended is None:
        return "it was interrupted"
    if ended.obstacle:
        return ended.obstacle
    if errors := [entry for entry in messages if "error" in entry]:
        first = min(errors, key=remoteness)
        where = f" at {first['place']}" if first["place"] else ""
        return f"it raised {first['error']['type']}{where}{essence(first['error']['text'], ': ')}"
    if ended.exit_code == 0 or ended.is_stuck_at_exit:
        return None
    if ended.exit_code is None:
        last = processes.last_line(str(ended.stdout)[-200:])
        if ended.is_hung:
            return f"it did nothing for {DEFAULT_TIMEOUT:g} s ({last}); --timeout allows more"
        return (
            f"it timed out after {timeout:g} s ({last}); --timeout allows more, and --max-steps "
            "ends a training early"
        )
    is_pytest = _is_pytest(program)
    streams = [ended.stderr, ended.stdout]
    if is_pytest and ended.exit_code != 4:  # its summary, unless it refuses an option
        streams.reverse()
    last = processes.last_line(str(streams[0]).strip() or str(streams[1])).strip("= ")
    how = f"signal {-ended.exit_code}" if ended.exit_code < 0 else f"exit code {ended.exit_code}"
    return f"{'pytest' if is_pytest else 'it'} ended with {how}: {last[:200]}"
