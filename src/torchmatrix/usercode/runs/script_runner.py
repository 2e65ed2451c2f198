"""A user's script as work: run it twice on each build."""

import functools
import re
import signal
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchmatrix import processes
from torchmatrix.builds.build import Build, Offer
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.requirements import Requirements, name_in
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.equality import tidy
from torchmatrix.probe.observation import failed
from torchmatrix.source.notebooks import IPYTHON
from torchmatrix.usercode.build_text import data_packages
from torchmatrix.usercode.launch.launcher import Launcher
from torchmatrix.usercode.launch.patience import after
from torchmatrix.usercode.launch.programs import Command, Notebook, Program, ScriptFile, program_at
from torchmatrix.usercode.launch.results import Result
from torchmatrix.usercode.launch.runner import Runner
from torchmatrix.usercode.launch.workspace import results_to
from torchmatrix.usercode.runs.comparison import Rules, ends_alike
from torchmatrix.usercode.runs.ending import Entry, add_error, ending_of, entries_by_process
from torchmatrix.usercode.runs.reading import matches, name_of, read_results
from torchmatrix.usercode.runs.script_run import ScriptRun, show_ending
from torchmatrix.usercode.runs.steps import read_blocks
from torchmatrix.usercode.runs.written import Written

RUNS_PER_BUILD = 2
# A coin that looks steady on each of two builds, and differs between them: once in 2,000 times.
_RUNS_BEYOND_CHANCE = 6
_COMMAND_NOT_FOUND = 127
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, 9)


class _StuckAtExit(CannotMeasure):
    """Its exit code is unknown."""


@dataclass(frozen=True)
class Script:
    """The user's program, and how to run it. A path is that of a script or a notebook."""

    given: Path | Program
    arguments: Sequence[str]
    timeout: float
    trace: bool = False
    max_steps: int | None = None
    ignored: Sequence[re.Pattern[str]] = ()
    seed: bool = True
    expects_error: bool = False
    ignored_files: Sequence[str] = ()

    @functools.cached_property
    def program(self) -> Program:
        return program_at(self.given) if isinstance(self.given, Path) else self.given

    @property
    def name(self) -> str:
        return self.program.name

    def check_syntax(self, offers: Sequence[Offer]) -> None:
        self.program.check_syntax(offers)


@dataclass
class ScriptRunner(Runner[ScriptRun]):
    """Runs a script twice on each build, to tell what is steady in it."""

    script: Script
    _rules: tuple[list[ScriptRun], Rules] | None = field(default=None, init=False)

    def rules(self) -> Rules:
        """The rules for all the runs so far. Learning them reads every line, so they are kept."""
        runs = [*self.runs.values(), *self.controls]
        if self._rules is None or self._rules[0] != runs:
            self._rules = runs, Rules(runs, self.script.ignored)
        return self._rules[1]

    def unmeasured(self, build: Build, reason: str) -> ScriptRun:
        return ScriptRun(build, failed(reason))

    def requirements_on(self, environment: Environment) -> Requirements:
        return with_ipython(super().requirements_on(environment), self.script, environment)

    def measure(self, offers: Sequence[Offer]) -> None:
        """A module that every build lacks is the script's error. Else it is a gap in a build."""
        try:
            super().measure(offers)
        finally:
            measured = [run for run in self.runs.values() if run.has_measurements]
            if len({run.missing_module for run in measured}) > 1:
                for run in (run for run in measured if run.missing_module):
                    self.runs[run.build] = self.unmeasured(
                        run.build,
                        f"it lacks the module {run.missing_module}; add its package with "
                        f"--with '{run.build.version}:NAME'",
                    )

    def run_on(self, launcher: Launcher) -> tuple[ScriptRun, str]:
        self.engine.progress.step(str(launcher.environment.build), f"running {self.script.name}")
        run = self.repeated(self.script, launcher, RUNS_PER_BUILD)
        return run, show_ending(run) if run.exit_code else "done"

    def repeated(self, script: Script, launcher: Launcher, times: int) -> ScriptRun:
        first, *others = self.workspace.turns.repeat(
            lambda: run_to_an_exit(script, launcher, self.engine), times
        )
        first.packages = data_packages(launcher.environment.packages) | launcher.packages
        if others:
            first.repeat = others[0]
            _check_ends_alike(first, first.repeat)
        return first

    def rule_out_chance(self, old: ScriptRun, new: ScriptRun) -> None:
        """If a run has a source of chance, repeat two that differ until they show it or cannot."""
        while short := [run for run in (old, new) if len(run.repeats) + 1 < _RUNS_BEYOND_CHANCE]:
            rules = self.rules()
            if self.script.seed and not rules.varying_results:
                return
            if ends_alike(old, new) and not rules.prints_otherwise(old, new):
                return
            run = min(short, key=lambda run: len(run.repeats))
            try:
                again = self.on(
                    run.build,
                    "running once more, to rule out chance",
                    lambda launcher: run_to_an_exit(self.script, launcher, self.engine),
                )
                _check_ends_alike(run, again)
            except CannotMeasure as error:
                run.observation = failed(str(error))
                return
            run.further.append(again)
            self._rules = None


def with_ipython(wanted: Requirements, script: Script, environment: Environment) -> Requirements:
    if not isinstance(script.program, Notebook) or "ipython" in environment.packages:
        return wanted
    is_chosen = "ipython" in map(name_in, wanted.packages + wanted.constraints)
    return replace(wanted, packages=(*wanted.packages, "ipython" if is_chosen else IPYTHON))


def _check_ends_alike(first: ScriptRun, second: ScriptRun) -> None:
    if not ends_alike(first, second):
        raise CannotMeasure(
            f"non-deterministic: one run {show_ending(first)}, and the next {show_ending(second)}"
        )


def run_to_an_exit(
    script: Script, launcher: Launcher, engine: Engine, recording: Mapping[str, Any] | None = None
) -> ScriptRun:
    """`recording` holds further settings for probe/trace/tracer.py."""
    try:
        return run_once(script, launcher, engine.store, recording)
    except _StuckAtExit as stuck:
        engine.progress.note(f"{launcher.environment.build}: {stuck}; it runs once more")
        return replace(run_once(script, launcher, engine.store, recording), is_second_try=True)


def run_once(
    script: Script, launcher: Launcher, store: Store, recording: Mapping[str, Any] | None = None
) -> ScriptRun:
    build = launcher.environment.build
    files: dict[str, Written] = {}
    used: set[str] = set()

    def read(results: list[Result]) -> None:
        wanted = []
        # Many a training keeps a copy of its own code, which an edit alters.
        code = {path.name for path in launcher.edited}
        for result in results:
            if result.path in launcher.built or result.path.name in code:
                continue
            patterns = {p for p in script.ignored_files if matches(name_of(result.path), p)}
            used.update(patterns)
            wanted += [] if patterns else [result]
        files.update(read_results(wanted, launcher, folder))

    with store.scratch() as folder, results_to(read):
        trace = script.trace and {"max_steps": script.max_steps, **(recording or {})}
        watch = {"trace": trace, "seed": script.seed}
        program = script.program
        ended = launcher.launch(
            program.start(script.arguments, folder),
            folder,
            after(script.timeout),
            watch,
            skip_installs=not isinstance(program, ScriptFile),
        )
        if ended.obstacle:
            raise CannotMeasure(ended.obstacle)
        if ended.is_stuck_at_exit:
            raise _StuckAtExit("the script ran to its end, and then its process did not exit")
        if ended.exit_code is None:
            last = processes.last_line(str(ended.stdout)[-200:])
            raise CannotMeasure(
                f"timed out after {script.timeout:g} s ({last}); --timeout allows more, and "
                "--max-steps ends a training early"
            )
        printed = {"stdout": ended.stdout, "stderr": ended.stderr}
        code = ended.exit_code
        if isinstance(program, Command) and code - 128 in _FATAL_SIGNALS:  # as a shell says it
            code = 128 - code
        run = ScriptRun(build, ending_of(code), code, printed, files=files, ignored_files=used)
        run.pids = {path.stem.rpartition("-")[2] for path in folder.glob("*.messages")}
        by_process = entries_by_process(_journals(folder, "messages"))
        entries = [entry for own in by_process.values() for entry in own]
        if isinstance(program, Command):
            _check_it_ran_on_the_build(run, entries)
        add_error(run, entries)
        for own in by_process.values():
            _add_messages(run, own)
        run.steps = {name: read_blocks(log) for name, log in _journals(folder, "steps").items()}
        run.events = _journals(folder, "events")
    return run


def _check_it_ran_on_the_build(run: ScriptRun, entries: list[Entry]) -> None:
    way_out = "start it with `python`, or with a command of a package that --with adds"
    if other := next((e["other_python"] for e in entries if "other_python" in e), None):
        raise CannotMeasure(f"the command imports the torch of {other}, not the build's; {way_out}")
    last = processes.last_line(str(run.printed["stderr"]))
    if not any("is_the_builds" in entry for entry in entries):
        how = f" (exit code {run.exit_code}: {last})" if run.exit_code else ""
        raise CannotMeasure(f"the command never started the build's Python{how}; {way_out}")
    if run.exit_code == _COMMAND_NOT_FOUND and "not found" in last:
        raise CannotMeasure(f"a command is missing ({last}); add its package with --with")


def _add_messages(run: ScriptRun, entries: list[Entry]) -> None:
    """Those of one process. The warnings of torch's launcher are not about the user's code."""
    is_launcher = any("is_launcher" in entry for entry in entries)
    for entry in entries:
        if "warning" in entry and not is_launcher:
            run.observation.setdefault("warnings", []).append(entry["warning"])
            run.warning_places.setdefault(tidy(entry["warning"]["text"]), entry["place"])
        elif "writes_to" in entry:
            run.writers[entry["writes_to"]] += 1
        elif "lookalike" in entry:
            run.lookalikes.add(entry["lookalike"])
        elif "torchs_log" in entry:
            run.has_torchs_logs = True


def _journals(folder: Path, suffix: str) -> dict[str, bytes]:
    """By the name of the process."""
    found: dict[str, bytes] = defaultdict(bytes)
    for path in sorted(folder.glob(f"*.{suffix}")):
        content = path.read_bytes()
        found[path.name.partition("@")[0]] += content[: content.rfind(b"\n") + 1]
    return dict(found)
