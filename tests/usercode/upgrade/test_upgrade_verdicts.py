"""What a verdict takes, on made-up runs."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from own_code import made_up_run

from torchmatrix.changes.coverage import Omission
from torchmatrix.probe.observation import failed
from torchmatrix.usercode.launch.programs import Module
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.script_runner import Script
from torchmatrix.usercode.runs.steps import Block
from torchmatrix.usercode.trace.divergence import Divergence, Explanation
from torchmatrix.usercode.trace.events import CallReport
from torchmatrix.usercode.upgrade.comparing import Comparison
from torchmatrix.usercode.upgrade.outcome import Outcome

VALUES = {name: [1.0, 1.0] for name in ("loss", "gradients", "weights", "learning rates")}
ERROR = {"outcome": "raised", "error": {"type": "TypeError", "text": "no"}}


def run(version, stdout="loss 1.0\n", again=None, **fields):
    made = made_up_run(version, stdout, again or stdout)
    made.steps = made.repeat.steps = {"": [Block(1, VALUES, 0, 0, {"step": 1})]}
    return replace(made, **fields)


def compared(old, new, explanation=None, *, has_calls=True, is_suite=False):
    bench = SimpleNamespace(script=Script(Module("train"), (), 1, trace=True), is_suite=is_suite)
    return Comparison(bench, old, new, Rules([old, new]), explanation, has_calls)


def cause(aspect="random", *, is_alike=True, **more):
    fields = {"old": "1", "new": "2", "size": 1, "record": 1, "path": "result", "label": "result"}
    site = CallReport(
        call="F.dropout",
        at="a.py:1",
        verdict="finding",
        aspect="value",
        is_alike=is_alike,
        **fields,
    )
    return Divergence(site, aspect, "it differs", **more)


@pytest.mark.parametrize(
    ("explanation", "verdict"),
    [
        (Explanation([], True), "same"),
        (Explanation([cause()], True), "same-but-draws"),
        (None, "differs"),
        (Explanation([], False), "differs"),
        (Explanation([cause(), cause("value")], True), "differs"),
        (Explanation([cause(is_alike=False)], True), "differs"),
        (Explanation([cause(is_suspect=True)], True), "differs"),
        (Explanation([cause()], False), "differs"),
        (Explanation([cause()], False, [Omission("later calls", "too many")]), "not-compared"),
        (Explanation([], True, [Omission("some calls", "unread")]), "not-compared"),
    ],
)
def test_another_output_goes_by_what_the_trace_shows(explanation, verdict):
    assert compared(run("1.13.1"), run("2.0.1", "loss 2.0\n"), explanation).verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "more", "verdict"),
    [
        ({}, {}, {}, "same"),
        ({}, {}, {"explanation": Explanation([cause("gradient")], True)}, "differs"),
        ({}, {}, {"explanation": Explanation([], False)}, "not-compared"),
        ({}, {}, {"has_calls": False}, "not-compared"),
        ({}, {}, {"is_suite": True}, "not-compared"),
        ({"steps": {}}, {"steps": {}}, {}, "not-compared"),
        ({}, {"observation": failed("timed out")}, {}, "not-compared"),
        ({"again": "loss 3.0\n"}, {}, {}, "not-compared"),
        ({}, {"observation": ERROR, "exit_code": 1}, {}, "differs"),
        (*[{"observation": ERROR, "exit_code": 1}] * 2, {}, "not-compared"),
    ],
)
def test_the_same_output_is_not_enough(old, new, more, verdict):
    assert compared(run("1.13.1", **old), run("2.0.1", **new), **more).verdict == verdict


def test_a_hole_in_the_first_proof_spoils_the_second():
    old, new = run("1.13.1"), run("2.0.1")
    outcome = Outcome("train", old.build, new.build, comparison=compared(old, new))
    assert outcome.verdict == "same"
    outcome.holes.append(Omission("the original", "it timed out"))
    assert (outcome.verdict, outcome.coverage.is_full) == ("not-compared", False)
