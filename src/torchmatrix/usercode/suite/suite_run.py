"""What a user's tests did on one build. It lives for one command, and is never stored."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchmatrix.builds.build import Build
from torchmatrix.probe.observation import Message
from torchmatrix.usercode.error_text import essence

# "flaky" failed, and then passed when it was run again.
Status = Literal["passed", "failed", "flaky", "skipped"]
WHOLE_SUITE = "(the whole suite)"


@dataclass(frozen=True)
class SuiteResult:
    status: Status
    message: str = ""
    detail: str = ""
    seconds: float = 0.0

    @property
    def summary(self) -> str:
        return essence(self.message)

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "flaky")

    @property
    def is_xfail(self) -> bool:
        return self.status == "skipped" and self.message == "expected to fail"


class SuiteWarning(NamedTuple):
    """A warning of a run, with the first test that gave it."""

    message: Message
    test: str
    place: str


@dataclass(eq=False)
class SuiteRun:
    """What pytest reported on one build, or the reason why it did not run."""

    build: Build
    not_measured: str | None = None
    tests: dict[str, SuiteResult] = field(default_factory=dict)
    # Files, classes or the whole suite, that failed or were skipped before any test was found.
    uncollected: dict[str, SuiteResult] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    warnings: list[SuiteWarning] = field(default_factory=list)
    sees_warnings: bool = True
    idle_options: list[str] = field(default_factory=list)  # of pytest's, which were switched off
    unstarted: int = 0  # how many tests were collected, and never reached
    device = "cpu"  # the tests choose their own

    @property
    def has_measurements(self) -> bool:
        return not self.not_measured

    @property
    def results(self) -> dict[str, SuiteResult]:
        return self.tests | self.uncollected

    @property
    def failures(self) -> list[str]:
        return [name for name, result in self.results.items() if result.is_failure]

    @property
    def has_verdicts(self) -> bool:
        """Whether any test or file passed or failed."""
        return any(result.status != "skipped" for result in self.results.values())

    def result_of(self, test: str) -> SuiteResult | None:
        """The test's result. It takes the fate of a file that could not be collected."""
        if test in self.tests or not self.uncollected:
            return self.tests.get(test)
        return next(filter(None, map(self.uncollected.get, collectors_of(test))), None)


def collectors_of(test: str) -> list[str]:
    """The test itself, and each class, file and folder that holds it."""
    return [test, *(test[: part.start()] for part in re.finditer(r"::|/", test)), WHOLE_SUITE]
