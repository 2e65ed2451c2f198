"""Run many small programs on one build."""

import contextlib
import json
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix import processes
from torchmatrix.environments.environment import Environment, probe_variables
from torchmatrix.environments.log_follower import START_UP_ALLOWANCE, Follower
from torchmatrix.environments.overlays import packages_overlay, probe_overlays
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure
from torchmatrix.files import read_text
from torchmatrix.probe.batch import ANSWERS, REQUEST
from torchmatrix.probe.observation import Observation


class Code(NamedTuple):
    """A file that defines `program(observe)`, and the APIs that some releases lack for it."""

    source: str
    needs: tuple[str, ...]


class BatchRunner(contextlib.ExitStack):
    """The host's side of `probe/batch.py`, in one environment."""

    def __init__(
        self, environment: Environment, store: Store, timeout: float, packages: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self._patience = 2 * timeout + START_UP_ALLOWANCE
        with contextlib.ExitStack() as stack:
            self._folder = folder = stack.enter_context(store.scratch())
            overlays = stack.enter_context(probe_overlays(environment, store))
            if packages:
                overlays.append(stack.enter_context(packages_overlay(environment, store, packages)))
            log = stack.enter_context((folder / "log").open("wb"))
            self._process = stack.enter_context(
                processes.spawn(
                    [environment.python, "-m", "torchmatrix.probe.batch", folder, str(timeout)],
                    env=probe_variables(environment, overlays, folder),
                    cwd=folder,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                )
            )
            self.push(stack.pop_all())

    def run(self, programs: Sequence[Code]) -> list[Observation]:
        (self._folder / REQUEST).write_text(json.dumps(programs))
        follower = Follower(self._folder / ANSWERS, self._patience)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # its end is reported below
            self._process.stdin.write(b"\n")
        answers: list[Observation] = []
        for answer in follower.follow(self._process, pause=0.02):
            if answer is None:
                return answers
            answers.append(answer)
        processes.check_stopped()
        if self._process.returncode is None:
            raise CannotMeasure(f"its runner was silent for {self._patience:g} s")
        log = read_text(self._folder / "log")
        raise CannotMeasure(f"its runner ended: {processes.last_line(log)}")
