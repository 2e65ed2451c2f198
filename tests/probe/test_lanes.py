"""Cases that share the cores, and cases that need more of pytest than their arguments."""

import sys

import pytest
from support import write_cases

from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.measuring import probing
from torchmatrix.environments.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cases run in forks on Linux alone")

MIXED = """
    import os

    set_up = []

    @pytest.fixture(scope="module")
    def flag():
        set_up.append(1)
        os.environ["FLAG"] = "set"
        yield len(set_up)
        del os.environ["FLAG"]

    def test_first_with_fixture(observe, flag): observe("it", flag)
    def test_second_with_fixture(observe, flag): observe("it", flag)
    def test_plain(observe, device): observe("it", device, os.environ.get("FLAG"))

    @pytest.mark.skipif(True, reason="marked")
    def test_marked(observe): observe("it", "ran")

    @pytest.mark.parametrize("size", [3])
    def test_sized(observe, size): observe("it", size)
"""
OWN_DEVICE = """
    @pytest.fixture(name="device")
    def meta(): return "meta"

    def test_own_device(observe, device): observe("it", device)
"""
SET_UP = """
    state = []
    def setup_function(): state.append("set up")
    def test_set_up(observe): observe("it", state)
"""
MEETING = """
    import pathlib, time

    @pytest.mark.parametrize("me", [0, 1])
    def test_meet(observe, me):
        here = pathlib.Path(__file__)
        here.with_name(f"came-{me}").touch()
        while not here.with_name(f"came-{1 - me}").exists():
            time.sleep(0.01)
        observe("it", "met")
"""


def observed_in(folder, environment, cores):
    seen = {}
    cases = list(load_corpus([folder]).cases.values())
    probing.Probe(environment, Store(), "cpu", 20, cores).run(cases, seen.__setitem__)
    return {
        name: cell["events"][0]["values"]["value"] if "events" in cell else cell["reason"]
        for name, cell in seen.items()
    }


def test_fixtures_and_marks_work_among_plain_cases(tmp_path, oldest):
    for name, source in {"mixed": MIXED, "own_device": OWN_DEVICE, "set_up": SET_UP}.items():
        write_cases(tmp_path / f"test_{name}.py", source)
    assert observed_in(tmp_path, oldest, cores=1) == {
        "first-with-fixture": 1,
        "second-with-fixture": 1,
        "plain": ["cpu", None],
        "marked": "marked",
        "sized[size=3]": 3,
        "own-device": "meta",
        "set-up": ["set up"],
    }


def test_two_lanes_run_two_cases_at_once(tmp_path, oldest, monkeypatch):
    monkeypatch.setattr(probing, "_CASES_WORTH_A_LANE", 1)
    write_cases(tmp_path / "test_meet.py", MEETING)
    assert observed_in(tmp_path, oldest, cores=2) == {"meet[me=0]": "met", "meet[me=1]": "met"}
