"""Run pytest on one build until each test has a result."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchmatrix import processes
from torchmatrix.environments.log_follower import START_UP_ALLOWANCE, Follower
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.masking import masked
from torchmatrix.progress import Progress
from torchmatrix.text import count
from torchmatrix.usercode.launch.launcher import Ended, Launcher
from torchmatrix.usercode.suite.suite_run import WHOLE_SUITE, SuiteResult, SuiteRun, SuiteWarning

_MOST_RESTARTS = 10
_SECONDS_TO_EXIT = 10  # a thread that a test left running can keep the process for ever
_TESTS_FAILED, _USAGE_ERROR, _NO_TESTS = 1, 4, 5


class NoTests(BadRequest):
    """pytest found nothing to run."""


@dataclass
class _Log:
    """What one pytest process has reported so far. Its results go into `run`."""

    run: SuiteRun
    running: dict[str, SuiteResult] = field(default_factory=dict)
    collected: int = 0
    ended: int = 0
    exit_code: int | None = None

    def add(self, entry: dict[str, Any]) -> None:
        name, phase, run = entry.get("test", ""), entry["phase"], self.run
        if phase == "configured":
            run.idle_options, run.sees_warnings = entry["idle"], entry["sees_warnings"]
        elif phase == "collected":
            self.collected = entry["tests"]
        elif phase == "finished":
            self.exit_code = entry["exit_code"]
        elif phase == "warning":
            run.warnings.append(SuiteWarning(entry["warning"], name or WHOLE_SUITE, entry["place"]))
        elif phase == "start":
            self.running[name] = SuiteResult("passed")
        elif phase == "collect":
            collector = WHOLE_SUITE if name in ("", ".") else name
            run.uncollected[collector] = _with(SuiteResult("passed"), entry)
        elif name in self.running:
            self.running[name] = _with(self.running[name], entry)
            if phase not in ("setup", "call"):  # its teardown, or xdist's word of a lost worker
                run.tests[name] = self.running.pop(name)
                self.ended += 1


@dataclass(frozen=True)
class Pytest:
    """pytest on one build. `timeout` is for one test, and `folder` holds what it reports."""

    launcher: Launcher
    arguments: Sequence[str]
    timeout: float
    seed: bool
    folder: Path
    progress: Progress

    def run(self) -> SuiteRun:
        """A failure is flaky only if the test then passes alone, and in its suite too.

        One that passes alone may just have lost the tests before it, which the failure needs.
        """
        run = self._to_the_end(())
        run.packages = self.launcher.packages
        failing = {name for name, result in run.tests.items() if result.is_failure}
        if failing and self._passing(failing, without=run.tests.keys() - failing):
            for name in self._passing(failing, without=()):
                run.tests[name] = replace(run.tests[name], status="flaky")
        return run

    def _passing(self, tests: set[str], without: Collection[str]) -> list[str]:
        again = self._to_the_end(without).tests
        return [name for name in tests & again.keys() if again[name].status == "passed"]

    def _to_the_end(self, done: Collection[str]) -> SuiteRun:
        """A test that crashes or hangs takes pytest with it, so pytest is started again."""
        run = SuiteRun(self.launcher.environment.build)
        for _ in range(_MOST_RESTARTS):
            log = _Log(run)
            ended = self._once([*done, *run.tests], log)
            if not log.running:
                run.unstarted = max(0, log.collected - log.ended)
                if not done:
                    _check_ending(ended, log)
                return run
            how = f"ended pytest (exit code {ended.exit_code})"
            how = f"timed out after {self.timeout:g} s" if ended.exit_code is None else how
            run.tests |= dict.fromkeys(log.running, SuiteResult("failed", how))
        raise CannotMeasure(f"its tests crashed or timed out {_MOST_RESTARTS} times")

    def _once(self, done: list[str], log: _Log) -> Ended:
        (self.folder / "done.json").write_text(json.dumps(done))
        follower = Follower(self.folder / "log.jsonl", self.timeout + START_UP_ALLOWANCE)
        patience = {
            "start": self.timeout,
            "finished": follower.patience,
            "exiting": _SECONDS_TO_EXIT,
        }
        subject = str(log.run.build)

        def has_fallen_silent() -> bool:
            for entry in follower.read():
                if entry["phase"] == "collected" and not log.collected:
                    self.progress.step(subject, f"running {count(entry['tests'], 'test')}")
                log.add(entry)
                follower.patience = patience.get(entry["phase"], follower.patience)
            if log.collected:
                self.progress.advance(subject, log.ended, log.collected)
            return follower.has_fallen_silent

        ours = ["-p", "torchmatrix.probe.outcomes", "--continue-on-collection-errors"]
        command = ["-m", "pytest", *ours, *self.arguments]
        ended = self.launcher.launch(command, self.folder, has_fallen_silent, {"seed": self.seed})
        if ended.obstacle:
            raise CannotMeasure(ended.obstacle)
        has_fallen_silent()
        return ended


def _with(result: SuiteResult, entry: dict[str, Any]) -> SuiteResult:
    seconds = result.seconds + entry["seconds"]
    if result.is_failure or entry["outcome"] not in ("failed", "skipped"):
        return replace(result, seconds=seconds)
    return SuiteResult(entry["outcome"], entry["message"], entry["detail"], seconds)


def _check_ending(ended: Ended, log: _Log) -> None:
    """Once pytest has given its own verdict, it does not matter how its process ends."""
    run, output = log.run, f"{ended.stdout}{ended.stderr}"
    # A plugin may still object after that verdict, as to too little coverage.
    code = (
        ended.exit_code
        if log.exit_code is None or ended.exit_code == _TESTS_FAILED
        else log.exit_code
    )
    if code is None:
        raise CannotMeasure("pytest timed out outside any test; --timeout allows more")
    if run.failures:
        return
    if code == _USAGE_ERROR and not run.uncollected:
        raise BadRequest(f"pytest refuses: {' '.join(masked(str(ended.stderr)).split())[-400:]}")
    if not run.results and code in (0, _NO_TESTS):
        raise NoTests("pytest ran no tests; give their folder, or check -k")
    if code == _TESTS_FAILED and run.tests:
        reason = "pytest exits with code 1, though no test failed"
        run.uncollected[WHOLE_SUITE] = SuiteResult("failed", reason, masked(output)[-4000:])
    elif code not in (0, _NO_TESTS, _USAGE_ERROR):
        raise CannotMeasure(f"pytest ended with code {code}: {processes.last_line(output)}")
