import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from own_code import write
from support import COMMAND, ROOT, cells, torchmatrix, write_cases

from torchmatrix.environments.store import Store
from torchmatrix.results.cache import results_cache
from torchmatrix.results.format import read_results

pytestmark = pytest.mark.linux

MATRIX = ["matrix", "--cases", "test_it.py", "--out", "out"]


def start(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [*COMMAND, *MATRIX, *arguments],
        stdout=pipe,
        stderr=pipe,
        text=True,
        # A job in the background, as CI may be, inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start_a_run_that_hangs(index, tmp_path):
    """On 2.5.0, the second case starts a process and hangs, until the file `go` exists."""
    index.add_torch("2.4.0", "2.5.0")
    source = f"""
        import pathlib, subprocess, time

        def test_first(observe):
            observe("ran")

        def test_second(observe):
            folder = pathlib.Path({str(tmp_path)!r})
            if torch.__version__ == "2.5.0" and not (folder / "go").exists():
                subprocess.Popen(["sleep", "600"])
                time.sleep(0.5)
                (folder / "hanging").touch()
                time.sleep(600)
    """
    write_cases(Path("test_it.py"), source)
    torchmatrix(*MATRIX, "--torch", "2.4.0")
    run = start("--jobs", "1")
    wait_until(Path("hanging").exists)
    return run, psutil.Process(run.pid).children(recursive=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=str)
def test_an_interrupted_run_leaves_a_report_and_no_process(index, tmp_path, number):
    run, children = start_a_run_that_hangs(index, tmp_path)
    for _ in range(3):  # as `timeout` and impatient users do
        run.send_signal(number)
        time.sleep(0.01)
    stdout, stderr = run.communicate(timeout=60)
    assert (run.returncode, "Traceback" in stderr) == (130, False)
    assert "The same command resumes" in stdout
    assert len(children) >= 3
    wait_until(lambda: not any(map(is_running, children)))
    (gap,) = json.loads(Path("out/interrupted/report.json").read_bytes())["not_measured"]
    assert (gap["reason"], gap["cases"]) == ("the run was interrupted", ["second"])

    Path("go").touch()
    resumed = torchmatrix(*MATRIX).stderr
    assert ("2.4.0" in resumed, "running 1 case" in resumed) == (False, True)


def test_a_killed_run_leaves_no_process_and_keeps_the_cases_it_finished(index, tmp_path):
    run, children = start_a_run_that_hangs(index, tmp_path)
    wait_until(lambda: any(results_cache().glob("*2.5.0*.json")))
    run.kill()
    run.communicate()
    wait_until(lambda: not any(map(is_running, children)))
    kept = {version: list(cases) for version, cases in cells("out/interrupted").items()}
    assert kept == {"2.4.0": ["first", "second"], "2.5.0": ["first"]}
    assert list(cells("out")) == ["2.4.0"]  # the earlier report is whole
    Path("go").touch()
    assert "running 1 case" in torchmatrix(*MATRIX).stderr
    assert not Path("out/interrupted").exists()


def test_ctrl_c_under_nox_leaves_a_report(cache):
    """The stand-in for torchmatrix is as slow to write its report as a full run."""
    slow = "trap 'sleep 1; touch report; exit 130' INT TERM; touch started"
    write("envs/matrix/bin/torchmatrix", f"#!/bin/sh\n{slow}\nwhile :; do sleep 0.1; done").chmod(
        0o755
    )
    noxfile = (ROOT / "noxfile.py").read_text().replace("    install(session)\n", "")
    write("noxfile.py", noxfile.replace("session.bin)", "'envs/matrix/bin')"))
    run = subprocess.Popen(
        [sys.executable, "-m", "nox", "--no-venv", "-s", "matrix"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(Path("started").exists)
    run.send_signal(signal.SIGINT)
    run.wait(60)
    assert Path("report").exists()


def test_two_runs_share_one_cache(index):
    index.add_torch("2.4.0", "2.5.0", "2.6.0", padding=6 * 10**6)
    write_cases(Path("test_it.py"), "def test_left(observe): ...\ndef test_right(observe): ...")
    names = ("left", "right")  # -k also matches the folder, which is named after this test
    runs = [start("-k", name, "--out", name, "--disk-budget", "10MB") for name in names]
    errors = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], "\n".join(errors)
    assert "3 builds measured already" in torchmatrix(*MATRIX).stderr


@pytest.mark.parametrize("kills", [10, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_no_finished_result_is_lost_to_kills(kills, index, tmp_path, monkeypatch):
    index.add_torch("2.4.0", padding=10**6)
    write_cases(Path("test_it.py"), "def test_it(observe): observe(torch.__version__)")
    run = start()
    run.stderr.readline()
    started = time.monotonic()
    duration = max(time.monotonic() for _ in run.stderr) - started  # until the last result
    run.communicate()
    expected = cells("out")
    moments = random.Random(0)
    for attempt in range(kills // 10):
        monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / f"cache-{attempt}"))
        finished = {}
        for _ in range(10):
            for entry in Store().entries() if moments.random() < 0.3 else []:
                Store().evict(entry)  # so that installs keep being hit
            run = start("--fresh")
            run.stderr.readline()  # the first line comes once start-up is over
            time.sleep(moments.uniform(0, 1.2 * duration))
            run.kill()
            run.communicate()
            stored = {path: read_results(path).cases for path in results_cache().glob("*.json")}
            assert finished.items() <= stored.items()
            finished = {path: cases for path, cases in stored.items() if cases}
        torchmatrix(*MATRIX)
        assert cells("out") == expected
