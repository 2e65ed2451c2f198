"""Run batches of programs on builds, through the engine.

Shrinking asks two builds many questions in turn. Holding one environment while the other waits for
disk could wait for ever, so nothing is held between questions: each is one `Engine.run`. What is
kept is only the process that has imported torch, and only while nothing has to be installed, since
an evicted environment frees no disk until its process ends. If two builds do not fit the budget
together, they take turns on disk: slowly, but with the same findings.
"""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

from torchmatrix.builds.build import Build, Offer
from torchmatrix.environments.batches import BatchRunner, Code
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.observation import Observation
from torchmatrix.progress import Progress


class BuildFailed(CannotMeasure):
    """A build that could not run a batch."""

    def __init__(self, build: Build, reason: str) -> None:
        super().__init__(reason)
        self.build = build


class Runners:
    """The processes that run programs, kept between questions."""

    def __init__(self, engine: Engine, timeout: float) -> None:
        self._engine = Engine(engine.store, _OnlyInstalls(engine.progress), engine.jobs)
        self._timeout = timeout
        self._idle: dict[Build, list[BatchRunner]] = defaultdict(list)

    def run(self, offers: Sequence[Offer], programs: Sequence[Code]) -> list[list[Observation]]:
        """The observations of each build. One that is named twice runs the programs twice."""
        keep = all(map(self._engine.installer.is_ready, offers))
        self.close(but=[offer.build for offer in offers if keep])
        answers: dict[Build, list[list[Observation]]] = {offer.build: [] for offer in offers}
        failures: list[BuildFailed] = []

        def work(environment: Environment) -> str:
            with contextlib.ExitStack() as stack:
                runner = stack.enter_context(self._runner_for(environment))
                answers[environment.build].append(runner.run(programs))
                if keep:
                    stack.pop_all()
                    self._idle[environment.build].append(runner)
            return ""

        self._engine.run(offers, work, lambda *failure: failures.append(BuildFailed(*failure)))
        if failures:
            raise failures[0]
        return [answers[offer.build].pop() for offer in offers]

    def close(self, but: Sequence[Build] = ()) -> None:
        for build in set(self._idle) - set(but):
            for runner in self._idle.pop(build):
                runner.close()

    def _runner_for(self, environment: Environment) -> BatchRunner:
        try:
            return self._idle[environment.build].pop()
        except IndexError:
            return BatchRunner(environment, self._engine.store, self._timeout)


class _OnlyInstalls(Progress):
    """Progress that tells only of installs. A line for each question would drown the rest."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def step(self, subject: str, text: str) -> None:
        self._progress.note(f"{subject}: {text}")
