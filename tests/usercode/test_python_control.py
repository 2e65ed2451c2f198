"""`run`, `test` and `bisect` tell a change of Python from a change of torch."""

import contextlib
import itertools
import json
from pathlib import Path

import pytest
from own_code import write
from support import torchmatrix

from torchmatrix.environments.pythons import find_python
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure

pytestmark = pytest.mark.linux

BY_PYTHON = "comes with Python"
# What differs, and whether that is torch's doing. A whole version of torch would be wording.
SUBJECTS = pytest.mark.parametrize(
    ("value", "by_torch"),
    [("sys.version_info[1]", False), ("int(torch.__version__[2])", True)],
    ids=["python", "torch"],
)


def installed_pythons():
    for minor in range(11, 16):
        with contextlib.suppress(CannotMeasure):
            find_python(f"3.{minor}", Store())
            yield f"3.{minor}"


@pytest.fixture
def pythons(index, monkeypatch):
    """Two Pythons that are installed. 3.0.0 has a wheel for both, and 3.1.0 for the newer."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the borrowed ones are slow to load
    monkeypatch.setenv("UV_PYTHON_INSTALL_MIRROR", index.url)  # so that none is downloaded
    monkeypatch.setenv("TORCHMATRIX_CONDA_CHANNEL", index.url)
    found = list(itertools.islice(installed_pythons(), 2))
    if len(found) < 2:
        pytest.skip("needs two minor versions of Python, 3.11 or later")
    older, newer = (f"cp{python.replace('.', '')}-none-any" for python in found)
    index.add_torch("3.0.0", tag=older)
    index.add_torch("3.0.0", "3.1.0", tag=newer)
    return found


def outcome(command, *arguments, expect=0):
    done = torchmatrix(command, *arguments, "--torch", "3.0,3.1", "--out", "out", expect=expect)
    assert "Python changes at a boundary, so 3.0.0" in " ".join(done.stderr.split())
    report = json.loads(Path("out/report.json").read_bytes())
    assert [build["version"] for build in report["builds"]] == ["3.0.0", "3.1.0"]
    printed = " ".join(done.stdout.split())
    assert "Python changes too" not in printed
    return printed, [(change["before"], change["after"]) for change in report["changes"]]


@SUBJECTS
def test_run(pythons, value, by_torch):
    script = write("s.py", f"import sys, torch\nprint({value})")
    printed, changes = outcome("run", script, "--fail-on", "silent", expect=int(by_torch))
    assert (BY_PYTHON not in printed) == by_torch
    assert changes == ([("3.0.0", "3.1.0")] if by_torch else [])


@SUBJECTS
@pytest.mark.slow
def test_test(pythons, value, by_torch):
    at_first = 0 if by_torch else pythons[0].partition(".")[2]
    write("test_a.py", f"import sys, torch\ndef test_it(): assert {value} == {at_first}")
    printed, changes = outcome("test", "--fail-on", "breaks", expect=int(by_torch))
    assert (BY_PYTHON not in printed) == by_torch
    assert changes == ([("3.0.0", "3.1.0")] if by_torch else [])


@SUBJECTS
def test_bisect(pythons, value, by_torch):
    script = write("s.py", f"import sys, torch\nprint({value})")
    printed, changes = outcome("bisect", script)
    assert (BY_PYTHON not in printed) == by_torch
    assert changes == ([("3.0.0", "3.1.0")] if by_torch else [])
