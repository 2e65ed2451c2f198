"""A plugin for any pytest of a run: which reports the user asks for, and when a test begins."""

from __future__ import annotations

import glob
import os
import sys
from pathlib import Path
from typing import Any, Iterator

from torchmatrix.probe.journal import Journal
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.settings import run_settings

REPORTS = "reports"  # a file with a line for each: its folder, and a pattern for its name
TEST_MARK = "test-began"
TESTS = "tests"  # a journal of how many ran
_OUTER_VARIABLE = "TORCHMATRIX_PYTEST"
# Options of pytest and of common plugins. A conftest's own, such as `--checkpoint`, is no report.
_REPORT_OPTIONS = (
    *("xmlpath", "log_file", "debug", "resultlog", "report_log", "htmlpath", "json_report_file"),
    *("benchmark_json", "csv_path", "md_report_output", "ctrf"),
)
_OF_COVERAGE = ("data_file", "xml_output", "json_output", "lcov_output")
# A report's folder can be one in which a test saves too, so only these files count.
_IN_A_FOLDER = {
    "html": "*.html coverage_html*.js style*.css keybd_*.png favicon*.png status.json .gitignore",
    "annotate": "*,cover",
    "allure": "*-result.json *-container.json *-attachment*",
}
_counts = {"ran": 0, "skipped": 0}


def pytest_sessionstart(session: Any) -> None:
    if _OUTER_VARIABLE not in os.environ:  # what a test asks of an inner pytest is its own
        os.environ[_OUTER_VARIABLE] = "1"
        for given, kind in _reports(session.config):
            name = str(given.name if hasattr(given, "fileno") else given)
            path = Path(os.path.normpath(Path(os.path.expandvars(name)).expanduser().absolute()))
            for pattern in _patterns(path, kind) if given and given is not True else ():
                append_line(_scratch() / REPORTS, pattern)


def pytest_runtest_logstart() -> None:
    (_scratch() / TEST_MARK).touch()


def pytest_runtest_logreport(report: Any) -> None:
    if report.skipped and not hasattr(report, "wasxfail"):
        _counts["skipped"] += 1
    elif report.when == "call":
        _counts["ran"] += 1


def pytest_collectreport(report: Any) -> None:
    _counts["skipped"] += report.skipped


def pytest_sessionfinish(session: Any) -> None:
    is_worker = hasattr(session.config, "workerinput")  # of xdist, whose controller counts too
    if "check" in run_settings() and not is_worker:
        Journal(_scratch(), TESTS).write(_counts)
        _counts.update(ran=0, skipped=0)


def _reports(config: Any) -> Iterator[tuple[Any, str]]:
    options = vars(config.option)
    yield from ((options.get(name), name) for name in _REPORT_OPTIONS)
    yield options.get("allure_report_dir"), "allure"
    if "log_file" in options:
        yield config.getini("log_file"), "log_file"
    if page := options.get("htmlpath"):
        yield Path(page).parent / "assets" / "style.css", "style"
    if isinstance(wanted := options.get("cov_report"), dict):
        yield from ((to, kind) for kind, to in wanted.items() if not kind.startswith("term"))
    coverage = sys.modules.get("coverage")
    controller = getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)
    if measuring := getattr(controller, "cov", None) or (coverage and coverage.Coverage.current()):
        yield from ((getattr(measuring.config, name, None), name) for name in _OF_COVERAGE)
        yield measuring.config.html_dir, "html"


def _patterns(path: Path, kind: str) -> list[tuple[str, str]]:
    if kind in _IN_A_FOLDER:
        return [(str(path), pattern) for pattern in _IN_A_FOLDER[kind].split()]
    suffixes = ["", ".*"] if kind == "data_file" else [""]  # each process can have its own
    return [(str(path.parent), glob.escape(path.name) + suffix) for suffix in suffixes]


def _scratch() -> Path:
    return Path(run_settings()["scratch"])
