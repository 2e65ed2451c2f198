"""Runs go side by side only once one has shown that they cannot disturb each other."""

import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from own_code import standin_pythons, write

from torchmatrix.cli.main import main
from torchmatrix.errors import CannotMeasure
from torchmatrix.usercode.launch.footprint import Footprint
from torchmatrix.usercode.launch.turns import Turns
from torchmatrix.usercode.launch.workspace import Workspace

HARMLESS = Footprint(memory=1)


def shared_turns():
    turns = Turns(cores=2)
    turns.learn(HARMLESS, is_whole=True)
    return turns


@pytest.mark.parametrize(
    ("footprint", "is_whole", "are_shared"),
    [
        (HARMLESS, True, True),
        (HARMLESS, False, False),
        (Footprint(must_run_alone=True), True, False),
        (Footprint(memory=2**60), True, False),
        (Footprint(_cpu_seconds={1: 1e9}), True, False),
    ],
)
def test_only_a_whole_and_modest_run_lets_others_share(footprint, is_whole, are_shared):
    turns = Turns(cores=2)
    turns.learn(footprint, is_whole=is_whole)
    assert turns.are_shared is are_shared


@pytest.mark.parametrize("fails", [False, True])
def test_runs_that_may_have_clashed_are_made_again_alone(fails):
    turns, both, numbers = shared_turns(), threading.Barrier(2, timeout=60), itertools.count()

    def run():
        if next(numbers) >= 2:
            return "alone"
        both.wait()
        if fails:
            raise CannotMeasure("timed out")
        turns.learn(Footprint(must_run_alone=True), is_whole=True)
        return "disturbed"

    assert turns.repeat(run, 2) == ["alone", "alone"]
    turns.learn(HARMLESS, is_whole=True)
    assert not turns.are_shared


def test_a_run_that_fails_alone_is_not_repeated():
    made = []

    def run():
        made.append(None)
        raise CannotMeasure("timed out")

    with pytest.raises(CannotMeasure, match="timed out"):
        Turns(cores=2).repeat(run, 2)
    assert len(made) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only an overlay keeps runs apart")
@pytest.mark.parametrize(
    ("source", "options", "is_harmless"),
    [
        ("open('result.txt', 'w')", [], True),
        ("open('result.txt', 'w')", ["--allow-write", "."], False),
        ("import socket; s = socket.socket(socket.AF_UNIX); s.bind('own'); s.close()", [], False),
    ],
)
def test_what_a_script_shows_of_itself(source, options, is_harmless, tmp_path, monkeypatch):
    pythons = standin_pythons(tmp_path / "builds", "1.0.0", with_pytest=False)
    monkeypatch.chdir(write(tmp_path / "project" / "s.py", source).parent)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    workspaces = []
    monkeypatch.setattr(Workspace, "notes", lambda self: workspaces.append(self) or [])
    assert main(["run", "s.py", *pythons, *options]) == 0
    has_overlay = workspaces[0].as_data()["files"]["protection"] == "overlay"
    assert workspaces[0].turns.are_shared is (is_harmless and has_overlay)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="only Linux lists open files")
@pytest.mark.parametrize(("opening", "is_seen"), [("open(os.devnull)", False), ("socket()", True)])
def test_a_socket_is_seen_from_outside(opening, is_seen):
    child = f"import os; from _socket import socket; held = {opening}; print(flush=True); input()"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", parent], **pipes) as warden:
        warden.stdout.readline()
        footprint = Footprint()
        footprint.look_below(warden.pid)
        warden.communicate(b"\n")
    assert footprint.must_run_alone is is_seen and footprint.memory
