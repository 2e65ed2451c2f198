"""Run one program again on the builds that have run it, with the recorder's settings."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from torchmatrix import processes
from torchmatrix.builds.build import Build
from torchmatrix.corpus.firings import Firing
from torchmatrix.environments.engine import threads
from torchmatrix.errors import CannotMeasure
from torchmatrix.usercode.check.watched_run import run_watched
from torchmatrix.usercode.launch.launcher import Launcher
from torchmatrix.usercode.launch.patience import after
from torchmatrix.usercode.launch.runner import Runner
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.script_runner import Script, run_to_an_exit

# Recording a window of calls takes seconds, whatever the program's own speed.
_TIME_FOR_RECORDING = 180
_TIME_FOR_A_REPLAY = 600

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Lab:
    """The means of an investigation: a program, and the runner that knows its builds."""

    runner: Runner[Any]
    script: Script

    @property
    def is_shared(self) -> bool:
        """Whether the program's runs may go side by side."""
        return self.runner.workspace.turns.are_shared

    def run(self, build: Build, doing: str, settings: Mapping[str, Any]) -> ScriptRun:
        script = replace(
            self.script, trace=True, timeout=2 * self.script.timeout + _TIME_FOR_RECORDING
        )
        return self.runner.on(
            build,
            doing,
            lambda launcher: run_to_an_exit(script, launcher, self.runner.engine, settings),
        )

    def check(self, build: Build, settings: Mapping[str, Any]) -> list[Firing]:
        """What these triggers find."""
        script, settings = self.script, {**settings, "max_steps": self.script.max_steps}

        def run(launcher: Launcher) -> list[Firing]:
            return run_watched(
                launcher,
                script.program,
                script.arguments,
                settings,
                script.seed,
                2 * script.timeout,
            ).firings

        return self.runner.on(build, "looking for known causes", run)

    def run_module(self, build: Build, module: str, *arguments: str) -> None:
        def run(launcher: Launcher) -> None:
            with self.runner.engine.store.scratch() as folder:
                ended = launcher.launch(
                    ["-m", module, *arguments], folder, after(_TIME_FOR_A_REPLAY)
                )
            if ended.exit_code != 0:
                raise CannotMeasure(f"its replay failed: {processes.last_line(str(ended.stderr))}")

        self.runner.on(build, "replaying calls on their own", run)


@contextlib.contextmanager
def beside(action: Callable[[], Outcome], *, starts_now: bool) -> Iterator[Callable[[], Outcome]]:
    """Gives a way to ask for the outcome. Unless it `starts_now`, the action waits to be asked."""
    with threads(1) if starts_now else contextlib.nullcontext() as pool:
        yield pool.submit(action).result if pool else action
