"""`test` from the command line, on stand-ins for torch."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from own_code import json_of, standin_pythons, write, write_project
from packaging.version import Version
from support import COMMAND, ROOT, made_up_results, torchmatrix

from torchmatrix.changes.baseline import Baseline
from torchmatrix.changes.releases import Releases
from torchmatrix.usercode.suite.findings import SuiteFindings
from torchmatrix.usercode.suite.suite_run import WHOLE_SUITE, SuiteResult, SuiteRun
from torchmatrix.usercode.suite.text import advice

SUITE = """
import os, pytest, torch

def test_fine(): pass
def test_always(): raise ValueError("never \\x1b works")

@pytest.mark.parametrize("size", [1, 2])
def test_new(size):
    if torch.major == 2:
        raise RuntimeError(f"size {size} is gone")

def test_crash():
    if torch.major == 2:
        os.abort()

def test_flaky():
    os.path.exists(torch.__version__) or os.mkdir(torch.__version__) or pytest.fail("at first")
"""


@pytest.fixture
def two(tmp_path_factory, cache, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the borrowed ones are slow to load
    return standin_pythons(tmp_path_factory.mktemp("pythons"), "1.13.1", "2.0.0")


def test_groups_by_cause_and_outlives_a_crash(two):
    write("test_a.py", SUITE)
    write("test_b.py", "import torch\nassert torch.major == 2, 'too old'\ndef test_late(): pass")
    options = ["--junitxml", "j.xml", "--out", "out", "--no-scratch"]  # a file makes one flaky
    done = torchmatrix("test", "-ra", *two, *options, expect=1)
    report = json.loads(Path("out/report.json").read_text())
    assert [(cause["tests"], cause["versions"]["failed"]) for cause in report["by_release"]] == [
        (["test_a.py::test_new[1]", "test_a.py::test_new[2]"], ["2.0.0"]),
        (["test_a.py::test_crash"], ["2.0.0"]),
        (["test_b.py::test_late"], ["1.13.1"]),
    ]
    assert report["flaky"] == ["test_a.py::test_flaky"]
    assert "Failing on every build: 1 test" in done.stdout and "\x1b" not in done.stdout
    assert "RuntimeError: size 1 is gone" in Path("out/index.html").read_text()
    suites = ElementTree.parse("j.xml").getroot()
    assert [(s.get("tests"), s.get("failures")) for s in suites] == [("7", "3"), ("7", "5")]


def test_installs_the_project_and_passes_arguments_on(index, two):
    write_project(".", "")
    write("src/mine.py", "")
    write("tests/test_a.py", "import mine\ndef test_it(worker_id): assert worker_id == 'gw0'")
    write("tests/test_b.py", "def test_other(): assert False")
    report = json_of("test", "-p", "xdist.plugin", "-n", "1", *two[:2], "-k", "test_it", "tests")
    assert report["suggestion"]["specifier"] == ">=1.13.1,<1.14"


def test_a_test_that_hangs_costs_only_itself(two):
    write("test_a.py", "import time\ndef test_hang(): time.sleep(600)")
    report = json_of("test", *two[:2], "--timeout", "0.5", "--fail-on", "breaks", expect=3)
    assert report["failing_everywhere"][0]["message"] == "timed out after 0.5 s"


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "ran no tests"), (["--nonsense"], "unrecognized arguments")]
)
def test_a_request_that_pytest_refuses_stops_at_once(two, arguments, message):
    assert message in torchmatrix("test", *two[:2], *arguments, expect=2).stderr


def findings_of(statuses):
    runs = []
    for version, status in statuses.items():
        run = SuiteRun(made_up_results(version, {}).build, None if status else "no wheel")
        run.tests = {"t": SuiteResult(status)} if status else {}
        runs.append(run)
    known = [*statuses, "2.1.0", "2.1.1", "2.2.0"]
    return SuiteFindings(runs, Releases(frozenset(map(Version, known))))


def test_suggests_the_widest_specifier_and_names_what_it_did_not_test():
    statuses = {"1.12.1": "passed", "1.13.1": "failed", "2.0.1": "passed", "2.1.2": "passed"}
    found = findings_of(statuses | {"2.2.2": "failed", "2.3.1": "passed"}).suggestion
    assert (found.specifier, found.untested) == (">=2.0.1,<2.2", ["2.1.0", "2.1.1"])
    assert findings_of({"2.1.0": "passed", "2.1.2": "failed"}).suggestion.specifier == (
        ">=2.1.0,<=2.1.0"
    )
    assert findings_of({"2.1.2": "skipped"}).suggestion is None


@pytest.mark.parametrize("unmeasured", [None, "skipped"])
def test_no_specifier_shuts_out_a_release_that_was_only_unmeasured(unmeasured):
    findings = findings_of({"2.0.1": "passed", "2.1.2": "passed", "2.2.2": unmeasured})
    assert findings.suggestion is None
    assert "No specifier is suggested" in advice(findings)


def test_a_known_failure_is_not_new_on_a_new_release():
    findings = findings_of({"2.0.1": "failed", "2.1.2": "failed", "2.2.2": "failed"})
    baseline = Baseline([], failures={"2.0.1": [], "2.1.2": ["t"]})
    assert findings.new_failures(baseline) == ["t on 2.0.1"]


def test_a_conftest_that_does_not_import_fails_every_test():
    findings = findings_of({"1.13.1": "passed", "2.0.1": "passed"})
    findings.runs[0].tests, findings.runs[0].uncollected = {}, {WHOLE_SUITE: SuiteResult("failed")}
    assert [(change.case, change.kind) for change in findings.changes] == [("t", "fixed")]


def test_the_action_passes_its_inputs_on_as_text(two, tmp_path):
    step = (ROOT / "action.yml").read_text().split("run: |\n")[2].partition("\n\n")[0]
    for name, command in [("python", COMMAND[:1]), ("torchmatrix", COMMAND)]:
        write(f"torchmatrix/bin/{name}", f'#!/bin/sh\nexec {shlex.join(command)} "$@"').chmod(0o755)
    write("my $(tests)/test_a.py", "def test_it(): assert False")
    variables = dict.fromkeys(["TORCH", "FAIL_ON", "BASELINE"], "")
    variables |= {"RUNNER_TEMP": str(tmp_path), "ARGS": shlex.join([*two[:2], "my $(tests)"])}
    variables |= {"GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", step], env=os.environ | variables)
    assert done.returncode == 1
    assert "    Failing on every build: 1 test" in Path("summary").read_text()
    assert Path(Path("output").read_text().strip().removeprefix("report="), "junit.xml").exists()
