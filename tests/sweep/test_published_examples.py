"""What the published sweep says of a call is true, and its script shows it."""

import json
import random
from itertools import permutations

import pytest
from support import NEWEST, OLDEST, torchmatrix

from benchmarks.sweep_scripts import claims_by_release, faults_on, run_scripts
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.swept import swept_rules
from torchmatrix.sweep.history import attempts_of, changes_of
from torchmatrix.sweep.publishing import rules_of
from torchmatrix.sweep.table import published_table

SAMPLE = 12
AGAIN = "run `torchmatrix explore --sweep --publish --shrink`"


@pytest.fixture(scope="module")
def table():
    return published_table()


def examples_of(table, api, after):
    return [e for e in table.examples.shown if (e.api, e.after) == (f"torch.{api}", after)]


@pytest.mark.linux
def test_a_sample_of_the_scripts_gives_on_real_builds_what_is_published(table, oldest, newest):
    claims = claims_by_release(table)
    for version, build in [(OLDEST, oldest), (NEWEST, newest)]:
        sample = random.Random(0).sample(claims[version], min(SAMPLE, len(claims[version])))
        assert faults_on(build.python, sample) == []


@pytest.mark.linux
def test_scripts_of_other_boundaries_fail_on_the_oldest_build_where_that_is_published(
    table, oldest
):
    measured = [one for one in table.examples.shown if one.answer_on(OLDEST)]
    sample = random.Random(0).sample(measured, 3 * SAMPLE)
    seen = run_scripts(oldest.python, [example.script for example in sample])
    assert [bool(error) for _, error in seen] == [one.answer_on(OLDEST).fails for one in sample]


@pytest.mark.parametrize(
    ("api", "after", "needs"),
    [
        ("clamp", "1.9.0", ["`min` as a tensor"]),
        ("nn.LSTM", "1.11.0", ["2 dimensions in `input`"]),
        ("nn.Conv2d", "1.11.0", ["3 dimensions in `input`"]),
        ("nn.LayerNorm", "2.1.0", ["`bias`"]),
        ("nn.functional.softplus", "1.9.0", ["`threshold=0.2`", "a negative `input`"]),
        ("nn.functional.softshrink", "2.6.0", ["NaN in `input`"]),
    ],
)
def test_a_change_names_what_matters_and_no_variation_of_it(table, api, after, needs):
    in_float32 = [e for e in examples_of(table, api, after) if e.dtype == "float32"]
    assert [example.needs for example in in_float32] == [needs]


def test_a_gradient_is_the_one_that_backward_gives(table):
    (softplus,) = examples_of(table, "nn.functional.softplus", "1.9.0")
    assert softplus.script.endswith("loss = y.sum()\nloss.backward()\nprint(x.grad)\n")
    assert softplus.old.answer.first == "tensor([1.])"


def test_every_line_about_a_call_has_a_script_and_none_has_a_plainer_twin(table):
    for entry in table.entries:
        changes = [change for change in changes_of(table, entry) if change.example]
        assert all(change.example.call.partition("(")[0] in change.sentence for change in changes)
        for one, other in permutations((change.example for change in changes), 2):
            is_alike = len({(e.after, e.question, e.kind) for e in (one, other)}) == 1
            assert not (is_alike and set(one.needs) <= set(other.needs)), entry
        others = [change for change in changes_of(table, entry) if not change.example]
        assert all(change.sentence.startswith("it ") for change in others)


def test_a_name_that_is_new_is_no_change_of_what_it_is_used_with(table):
    assert examples_of(table, "optim.lr_scheduler.StepLR", "1.10.0") == []


def test_nearly_every_change_is_shown(table):
    listed = {one for entry in table.entries for one, *_ in attempts_of(table, entry)}
    assert len(listed - set(table.examples.settled)) < len(listed) / 10, AGAIN
    assert rules_of(table) == swept_rules(), AGAIN


def test_a_link_is_to_a_case_of_that_change(table):
    ids = {case.id for case in load_corpus().questions}
    assert {case for example in table.examples.shown for case in example.cases} <= ids, AGAIN
    assert all(one.cases for one in examples_of(table, "maximum", "1.10.0") if one.kind == "silent")
    assert not any(one.cases for one in examples_of(table, "clamp", "1.9.0"))


def test_search_gives_the_script(table):
    (example,) = examples_of(table, "nn.functional.softshrink", "2.6.0")
    printed = torchmatrix("search", "F.softshrink", "--all").stdout
    results = f"# {example.old.version} prints: tensor([0.])\n# 2.6.0 prints: tensor([nan])"
    assert example.script + results in printed
    changes = json.loads(torchmatrix("diff", "2.6", "2.5", "--json").stdout)["sweep"]["changes"]
    (back,) = (change for change in changes if change["api"] == example.api)
    assert back["sentence"].endswith("is now `tensor([0.])`, not `tensor([nan])`")
    assert back["example"]["script"] == example.script
