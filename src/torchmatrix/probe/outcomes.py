"""A pytest plugin that tells the host how each of the user's tests went."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Generator

import pytest

from torchmatrix.probe.journal import Places, both_ends
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.settings import run_settings
from torchmatrix.probe.watching import MOST_WARNINGS

# These stop at a failure, or choose tests by what failed on another build, and would hide a break.
_STOPPING = {"maxfail": "-x or --maxfail", "stepwise": "--stepwise", "lf": "--last-failed"}
_ABOUT_PYTHON_ITSELF = (ImportWarning, ResourceWarning, pytest.PytestWarning)
_settings = run_settings()
_folder = Path(_settings["scratch"])


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    """Report a conftest.py that does not import. pytest exits as if an option were wrong."""
    error = ((yield).excinfo or [None, None])[1]
    if error and error.__cause__:
        text = both_ends(f"{type(error.__cause__).__name__}: {error.__cause__}")
        _tell(test="", phase="collect", outcome="failed", seconds=0, message=text, detail="")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    idle = [flag for name, flag in _STOPPING.items() if getattr(config.option, name, None)]
    vars(config.option).update(dict.fromkeys(_STOPPING, 0))
    config.pluginmanager.register(_Selector())
    if not hasattr(config, "workerinput"):  # xdist's controller hears from all its workers
        config.pluginmanager.register(_Reporter())
        _tell(
            phase="configured", idle=idle, sees_warnings=config.pluginmanager.has_plugin("warnings")
        )


class _Selector:
    """After a crash the host asks for the tests that are left, and later for those that failed."""

    def __init__(self) -> None:
        self._done = set(json.loads((_folder / "done.json").read_bytes()))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._done]


class _Reporter:
    def __init__(self) -> None:
        self._places = Places(_settings["folder"], _settings["packages"])
        self._warned: set[tuple[str, str]] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._tell_of(report, "collect")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        _tell(phase="collected", tests=len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        _tell(phase="collected", tests=len(ids))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _tell(test=nodeid, phase="start")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tell_of(report, report.when)

    def pytest_warning_recorded(self, warning_message: Any, nodeid: str) -> None:
        category, file, line = (
            warning_message.category,
            warning_message.filename,
            warning_message.lineno,
        )
        name, text = category.__name__, both_ends(str(warning_message.message))
        key = name, re.sub(r"\d+", "", text)
        if key in self._warned or issubclass(category, _ABOUT_PYTHON_ITSELF):
            return
        if len(self._warned) < MOST_WARNINGS:
            self._warned.add(key)
            own = self._places.of(file, line)
            warning = {"type": name, "text": text, **({"at": own} if own else {})}
            _tell(
                test=nodeid,
                phase="warning",
                warning=warning,
                place=own or f"{Path(file).name}:{line}",
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        _tell(phase="finished", exit_code=int(exitstatus))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        _tell(phase="exiting")

    def _tell_of(self, report: Any, phase: str) -> None:
        _tell(
            test=report.nodeid,
            phase=phase,
            outcome=report.outcome,
            seconds=getattr(report, "duration", 0.0),
            message=both_ends(_message(report)),
            detail=both_ends(report.longreprtext) if report.failed else "",
        )


def _tell(**entry: Any) -> None:
    append_line(_folder / "log.jsonl", entry)


def _message(report: Any) -> str:
    if hasattr(report, "wasxfail") and report.skipped:
        return "expected to fail"
    if isinstance(report.longrepr, tuple):  # the file, line and reason of a skip
        return str(report.longrepr[2]).replace("Skipped: ", "", 1)
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)
    lines = report.longreprtext.splitlines() if report.failed else []
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return str(next(reversed(errors or lines), ""))
