"""Run the user's code on each build, and once more where Python could be behind a change."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.selection import Selection
from torchmatrix.changes.change import Change
from torchmatrix.changes.controls import find_controls, measure_controls
from torchmatrix.changes.series import Member
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.requirements import Requirements
from torchmatrix.environments.same_versions import SameVersions
from torchmatrix.environments.scopes import covers
from torchmatrix.errors import CannotMeasure
from torchmatrix.text import at_most
from torchmatrix.usercode.launch.building import resolved_versions
from torchmatrix.usercode.launch.launcher import Launcher, launcher_for
from torchmatrix.usercode.launch.workspace import Workspace

Outcome = TypeVar("Outcome")
_MOST_NAMED = 5


@dataclass
class Runner(ABC, Generic[Member]):
    """Collects a run for each build. They are whole at any moment, in case of an interruption."""

    requirements: Requirements
    engine: Engine
    workspace: Workspace = field(default_factory=Workspace, kw_only=True)
    runs: dict[Build, Member] = field(default_factory=dict, init=False)
    controls: list[Member] = field(default_factory=list, init=False)
    interrupted: bool = field(default=False, init=False)
    _offers: dict[Build, Offer] = field(default_factory=dict, init=False)

    @abstractmethod
    def run_on(self, launcher: Launcher) -> tuple[Member, str]:
        """The run on one build, and a few words on how it went."""

    @abstractmethod
    def unmeasured(self, build: Build, reason: str) -> Member:
        """What stands for a build that has no run."""

    def requirements_on(self, environment: Environment) -> Requirements:
        return self.requirements.on(environment.build.release)

    def folders_on(self, environment: Environment) -> list[Path]:
        """Packages that need no installing."""
        return []

    @functools.cached_property
    def _same_versions(self) -> SameVersions:
        resolve = functools.partial(resolved_versions, self.engine.store, self.workspace)
        return SameVersions(self.requirements, resolve)

    def plan_packages(self, offers: Sequence[Offer]) -> None:
        """Before any of these builds is measured."""
        self._same_versions.choose(offers)
        if chosen := [f"{name} {v}" for name, v in self._same_versions.chosen.items()]:
            named = ", ".join(at_most(chosen, _MOST_NAMED))
            self.engine.progress.note(
                f"So that only torch differs, each build that can gets {named}."
            )
        latest = self.requirements.latest
        for scope, _ in self.requirements.scoped:
            if not any(covers(scope, offer.build.release, latest) for offer in offers):
                self.engine.progress.note(
                    f"The requirements for {scope} have no effect: no such build is selected."
                )

    def measure_all(
        self, selection: Selection, changes: Callable[[], Iterable[Change[Any, Member]]]
    ) -> None:
        """Measure the selected builds, and then the controls for the `changes` that they show."""
        self.plan_packages(selection.offers)
        try:
            self.measure(selection.offers)
            self.rule_out_python(changes(), selection)
        except KeyboardInterrupt:
            self.interrupted = True

    def measure(self, offers: Sequence[Offer]) -> None:
        self._measure_into(self.runs, offers)

    def rule_out_python(self, changes: Iterable[Change[Any, Member]], selection: Selection) -> None:
        controls: dict[Build, Member] = {}
        measure = functools.partial(self._measure_into, controls)
        measure_controls(find_controls(changes, selection), measure, self.engine.progress)
        self.controls += controls.values()

    def on(self, build: Build, doing: str, action: Callable[[Launcher], Outcome]) -> Outcome:
        """Do something more on a build that has been measured."""
        outcomes, failures = [], []

        def work(launcher: Launcher) -> str:
            self.engine.progress.step(str(build), doing)
            outcomes.append(action(launcher))
            return "done"

        # An error inside the engine would end all other runs too.
        self._launch([self._offers[build]], work, lambda _, reason: failures.append(reason))
        if failures:
            raise CannotMeasure(f"on {build.version}, {failures[0]}")
        return outcomes[0]

    def _measure_into(self, runs: dict[Build, Member], offers: Sequence[Offer]) -> None:
        def work(launcher: Launcher) -> str:
            runs[launcher.environment.build], summary = self.run_on(launcher)
            return summary

        def give_up(build: Build, reason: str) -> None:
            runs[build] = self.unmeasured(build, reason)

        for offer in offers:
            self._offers[offer.build] = offer
            give_up(offer.build, "the run was interrupted")
        self._launch(offers, work, give_up)

    def _launch(
        self,
        offers: Sequence[Offer],
        work: Callable[[Launcher], str],
        give_up: Callable[[Build, str], None],
    ) -> None:
        def timed(environment: Environment) -> str:
            started, wanted = time.monotonic(), self.requirements_on(environment)
            wanted = self._same_versions.applied(self._offers[environment.build], wanted)
            store, folders = self.engine.store, self.folders_on(environment)
            with launcher_for(
                environment, store, wanted, offers, self.workspace, folders
            ) as launcher:
                return f"{work(launcher)}, in {time.monotonic() - started:.0f} s"

        self.engine.run(offers, timed, give_up)
