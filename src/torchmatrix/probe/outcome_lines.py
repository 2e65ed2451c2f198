"""A pytest plugin that prints a line for each test, so that a suite compares as a script does."""

from __future__ import annotations

from typing import Any

from torchmatrix.probe.one_test import (
    pytest_load_initial_conftests as pytest_load_initial_conftests,
)
from torchmatrix.probe.settings import OUTCOME_MARK

_outcomes: dict[str, str] = {}


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        _note(report)


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        _note(report)


def pytest_unconfigure() -> None:
    print("".join(f"\n{OUTCOME_MARK}{name}: {how}" for name, how in _outcomes.items()))


def _note(report: Any) -> None:
    if _outcomes.get(report.nodeid) != "failed":
        _outcomes[report.nodeid] = report.outcome
