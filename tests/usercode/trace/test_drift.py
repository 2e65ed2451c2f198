"""A difference is drift only where that was shown, on made-up runs of a long training."""

import contextlib
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code import made_up_run

from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.steps import Block
from torchmatrix.usercode.runs.written import Written
from torchmatrix.usercode.trace.investigation import investigate

STEPS, WINDOW, EVERY = 120, 8, 10
OLD, NEW = "1.13.1", "2.4.1"
PLACES = ["training", "evaluation", "kept in Python", "kept in a tensor"]
FILE = "results.txt"


@dataclass
class Training:
    """It stands in for a lab. The newer build drifts, and has a change at the step `planted`."""

    folder: Path
    drift: float = 0.0  # in each step
    planted: int = 0
    place: str = ""
    size: float = 1.0
    is_seen: bool = True  # the change is in a call that is recorded
    allowance: int = STEPS  # of steps in spans
    sums_up: bool = False
    is_quiet: bool = False  # it writes its results into a file
    recorded: set = field(default_factory=set)
    is_shared = False

    def explain(self):
        old, new = self._run(OLD, None), self._run(NEW, None)
        rules = Rules([old, new])
        assert rules.prints_otherwise(old, new) == (self.place != "a dashboard")
        store = SimpleNamespace(scratch=lambda: contextlib.nullcontext(self.folder))
        self.runner = SimpleNamespace(engine=SimpleNamespace(store=store))
        return investigate(self, rules, old, new)

    def run(self, build, _, asked):
        if asked["role"] == "lead":
            spans = asked["spans"].get("", [])
            spanned = [s for s in range(1, STEPS + 1) if any(a <= s <= b for a, b in spans)]
            windows = {start + n for start in asked["windows"][""] for n in range(WINDOW)}
            self.recorded = windows | set(spanned[: self.allowance])
        return self._run(build.version, asked["role"])

    def run_module(self, _, __, folder, turn):
        Path(folder, f"turn{turn}.json").write_text("[]")

    def check(self, *_):
        return []

    def _run(self, version, role):
        gap = kept = total = 0.0
        lines, events, blocks = [], [], []
        for step in range(1, STEPS + 1):
            is_recorded = step in self.recorded
            if role == "lead" and is_recorded != (step - 1 in self.recorded):
                events.append({"opens" if is_recorded else "closes": step})
            change = self.size if (version, step) == (NEW, self.planted) else 0.0
            gap += self.drift * (version == NEW) + change * (self.place == "training")
            is_followed = role == "follow" and is_recorded
            if is_followed and change and (self.is_seen or self.place != "kept in Python"):
                events.append(report("finding" if self.is_seen else "taken", step))
                change = 0.0
            gap = 0.0 if is_followed else gap
            kept += change * self.place.startswith("kept")
            if is_followed and kept and self.place == "kept in a tensor" and step == STEPS:
                events.append(report("taken", step))
                kept = 0.0
            total += gap
            printed = []
            if step % EVERY == 0:
                printed.append(f"step {step} loss {round(1e9 * (total if self.sums_up else gap))}")
                total = 0.0
            if step == self.planted and self.place == "evaluation":
                printed.append(f"accuracy {round(1e9 * change)}")
            if step == STEPS:
                printed.append(f"best {round(1e9 * kept)}")
            lines += printed
            shown = [] if self.is_quiet else printed
            events += [{"printed": x, "at": None, "step": step, "during": None} for x in shown]
            values = dict.fromkeys(["loss", "gradients", "weights"], (1 + gap, 1 + gap))
            blocks.append(Block(step, values | {"learning rates": [1, 1]}, 0, 0, {"step": step}))
        journal = "".join(json.dumps(event) + "\n" for event in events).encode()
        text, logs = "\n".join(lines), {"steps": {"": blocks}, "events": {"": journal}}
        if self.is_quiet:
            written = Written((zlib.crc32(text.encode()), len(text)), text)
            return made_up_run(version, "", files={FILE: written}, **logs)
        return made_up_run(version, text, **logs)


def report(verdict, step):
    site = {"call": "torch.floor", "at": "s.py:3", "step": step, "kind": "function", "record": 1}
    values = {"aspect": "value", "old": "1.0", "new": "2.0", "size": 0.5}
    return {"verdict": verdict, "path": "result", "label": "result", **site, **values}


@settings(max_examples=80)
@given(
    st.fixed_dictionaries(
        {
            "drift": st.sampled_from([0.0, 1e-8]),
            "planted": st.integers(1, STEPS),
            "place": st.sampled_from(PLACES),
            "size": st.sampled_from([1e-5, 1.0]),
            "is_seen": st.booleans(),
            "allowance": st.sampled_from([0, 12, STEPS]),
            "sums_up": st.booleans(),
            "is_quiet": st.booleans(),
        }
    )
)
def test_a_change_at_any_step_never_passes_for_drift(tmp_path_factory, options):
    explanation = Training(tmp_path_factory.mktemp("record"), **options).explain()
    assert not explanation.is_drift
    if options["is_seen"] and options["allowance"] == STEPS:
        causes = [(one.site.step, one.is_suspect) for one in explanation.divergences]
        assert causes == [(options["planted"], False)]


@pytest.mark.parametrize("sums_up", [False, True])
def test_drift_is_shown_in_the_steps_that_make_each_line(tmp_path, sums_up):
    training = Training(tmp_path, drift=1e-8, sums_up=sums_up)
    explanation = training.explain()
    assert explanation.is_drift and not explanation.holes
    assert set(range(EVERY, STEPS + 1, EVERY)) <= training.recorded
    assert (55 in training.recorded) == sums_up


@pytest.mark.parametrize(("allowance", "is_drift"), [(STEPS, True), (12, False)])
def test_a_file_drifts_only_if_it_comes_out_alike_once_followed(tmp_path, allowance, is_drift):
    explanation = Training(tmp_path, drift=1e-8, is_quiet=True, allowance=allowance).explain()
    assert explanation.is_drift == is_drift != bool(explanation.holes)


def test_a_value_that_was_taken_over_is_a_suspect_though_steps_are_left_out(tmp_path):
    training = Training(tmp_path, planted=60, place="training", is_seen=False, allowance=12)
    found = training.explain().divergences
    assert [(one.site.step, one.is_suspect) for one in found] == [(60, True)]


def test_a_call_that_differs_is_found_though_the_output_and_the_training_agree(tmp_path):
    found = Training(tmp_path, planted=STEPS, place="a dashboard").explain().divergences
    assert [(one.site.step, one.is_suspect) for one in found] == [(STEPS, False)]


def test_drift_in_steps_that_could_not_be_compared_is_not_shown(tmp_path):
    explanation = Training(tmp_path, drift=1e-8, allowance=0).explain()
    assert not explanation.is_drift and not explanation.divergences
    assert [hole.what for hole in explanation.holes] == ["the calls from step 9 on"]
