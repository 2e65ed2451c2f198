"""A plugin for any pytest of a run: which reports the user asks for, and when a test begins."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any, Iterator

from torchmatrix.probe.lines import append_line
from torchmatrix.probe.settings import run_settings

REPORTS = "reports"  # a file with a line for each path
TEST_MARK = "test-began"
_OUTER_VARIABLE = "TORCHMATRIX_PYTEST"
# Options of pytest and of common plugins. A conftest's own, such as `--checkpoint`, is no report.
_REPORT_OPTIONS = (
    *("xmlpath", "log_file", "debug", "resultlog", "report_log", "htmlpath", "json_report_file"),
    *("allure_report_dir", "benchmark_json", "csv_path", "md_report_output", "ctrf"),
)
_OF_COVERAGE = ("html_dir", "xml_output", "json_output", "lcov_output")


def pytest_sessionstart(session: Any) -> None:
    if _OUTER_VARIABLE not in os.environ:  # what a test asks of an inner pytest is its own
        os.environ[_OUTER_VARIABLE] = "1"
        for path in filter(None, _reports(session.config)):
            name = os.path.expandvars(str(getattr(path, "name", path) if _is_open(path) else path))
            append_line(_scratch() / REPORTS, os.path.abspath(Path(name).expanduser()))  # noqa: PTH100


def pytest_runtest_logstart() -> None:
    (_scratch() / TEST_MARK).touch()


def _reports(config: Any) -> Iterator[Any]:
    options = vars(config.option)
    yield from (options.get(name) for name in _REPORT_OPTIONS if options.get(name) is not True)
    if "log_file" in options:
        yield config.getini("log_file")
    if page := options.get("htmlpath"):
        yield Path(page).parent / "assets" / "style.css"
    if isinstance(options.get("cov_report"), dict):
        yield from (to for kind, to in options["cov_report"].items() if not kind.startswith("term"))
    coverage = sys.modules.get("coverage")
    controller = getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)
    if measuring := getattr(controller, "cov", None) or (coverage and coverage.Coverage.current()):
        yield from (getattr(measuring.config, name, None) for name in _OF_COVERAGE)
        yield from (measuring.config.data_file, f"{measuring.config.data_file}.*")


def _is_open(path: object) -> bool:
    return hasattr(path, "fileno")


def _scratch() -> Path:
    return Path(run_settings()["scratch"])
