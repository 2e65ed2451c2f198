"""From what a trace found to the changes that a user reads, on made-up data."""

import json

from own_code import changes_between, made_up_run

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.firings import Firing
from torchmatrix.probe.journal import FULL
from torchmatrix.usercode.trace.divergence import Divergence, Explanation, Match
from torchmatrix.usercode.trace.events import HookCall, Site, read_events
from torchmatrix.usercode.trace.matching import firing_behind, once_per_cause
from torchmatrix.usercode.trace.reproducers import Reproducers
from torchmatrix.usercode.trace.wording import of_hooks

VERSIONS = ("1.13.1", "2.0.1")


def divergence(call, aspect="value", **fields):
    return Divergence(Site(call=call, at="s.py:3", step=1), aspect, "it differs", **fields)


def changes(explanation, printed=("loss 0.51", "loss 0.58")):
    return changes_between(*map(made_up_run, VERSIONS, printed), explanation)


def firing(call, at="s.py:3", library=None, seen_at=None):
    return Firing("a-cause", "a_trigger", at, library, call, 1, "it is met", seen_at or at)


def test_a_cause_is_taken_from_a_trigger_at_the_same_line():
    step = divergence("torch.optim.Adam.step", "none")
    elsewhere = firing("torch.optim.Optimizer.step", at="s.py:9")
    set_up = firing("torch.optim.Optimizer.zero_grad", at="s.py:1", seen_at="s.py:3")
    assert firing_behind(step, [step], [elsewhere]) is None
    assert firing_behind(step, [step], [elsewhere, set_up]) is set_up


def test_on_a_line_with_two_divergences_the_call_must_agree():
    both = [divergence("torch.nn.ReLU", "overwrite"), divergence("torch.sinc", "gradient")]
    relu = firing("torch.Tensor.relu_")
    assert [firing_behind(one, both, [relu]) for one in both] == [relu, None]


def test_a_trigger_elsewhere_in_a_library_is_not_the_cause():
    inside = Divergence(Site(call="torch.sinc", at="s.py:3", library="lib/a.py:5"), "value", "")
    near, far = (firing("torch.clamp", library=f"lib/a.py:{line}") for line in (5, 6))
    assert firing_behind(inside, [inside], [far]) is None
    assert firing_behind(inside, [inside], [far, near]) is near


def test_a_known_cause_is_listed_once_however_many_calls_show_it():
    case = load_corpus().cases["what-zero-grad-leaves"]
    draws, other = (Match(cause, "", case, []) for cause in ("draws", "other"))
    found = [
        divergence("torch.dropout", "random", match=draws, is_replayed=True),
        divergence("torch.nn.MultiheadAttention", "random", match=draws, also_at=["s.py:8"]),
        divergence("torch.bernoulli", "error", match=draws, is_fatal=True),
        divergence("torch.clamp", match=other),
        divergence("torch.sinc"),
        divergence("torch.erf"),
    ]
    first, *rest = once_per_cause(found)
    assert (first.site.call, rest) == ("torch.dropout", found[2:])
    assert first.details == ["It also shows in `nn.MultiheadAttention`, at s.py:3, step 1."]
    assert (first.also_at, first.is_replayed) == (["s.py:8"], False)


def test_other_numbers_are_no_change_only_if_the_trace_shows_them_to_be_drift():
    assert changes(Explanation(is_whole=True)) == []
    (unexplained,) = changes(Explanation(is_whole=False))
    assert (unexplained.kind, unexplained.divergence) == (Kind.SILENT, None)


def test_each_cause_is_a_change_though_the_output_is_the_same():
    match = Match("zero-grad-sets-none", "", load_corpus().cases["what-zero-grad-leaves"], [])
    found = [divergence("torch.randperm", "random")]
    found.append(divergence("torch.optim.SGD.step", "none", match=match))
    drawn, skipped = changes(Explanation(found, is_whole=True), printed=("", ""))
    assert [drawn.divergence, skipped.divergence] == found
    assert drawn.kind is skipped.kind is Kind.SILENT
    assert (drawn.cause, skipped.cause) == (None, "zero-grad-sets-none")
    assert drawn.marks != skipped.marks  # a baseline that holds one does not excuse the other


def test_a_suspect_is_called_one():
    (change,) = changes(Explanation([divergence("torch.optim.SGD.step", "none", is_suspect=True)]))
    assert not change.is_explained
    assert any("not shown to be the cause" in detail for detail in change.details)


def test_hooks_in_another_order_or_number_are_named():
    a, b = (
        HookCall(f"tensor hook `{name}`", "tensor hook", f"{name}.py:1", 1, None, False, True)
        for name in "ab"
    )
    assert list(of_hooks([a, b], [a, b], VERSIONS)) == []
    (order,) = of_hooks([a, b], [b, a], VERSIONS)
    assert order.sentence.startswith("a.py:1, step 1: ")
    assert "`a` fires before the tensor hook `b` (b.py:1) on 1.13.1" in order.sentence
    (number,) = of_hooks([a, a, b], [a, b], VERSIONS)
    assert "`a` fires twice on 1.13.1 and once on 2.0.1" in number.sentence


def test_a_record_says_which_steps_it_covers_and_that_it_ran_full():
    entries = [{"opens": 1}, {"closes": 3}, {"opens": 9}, FULL]
    events = read_events({"child 1": "\n".join(map(json.dumps, entries)).encode()})
    assert [step for step in range(1, 11) if events.covers("child 1", step)] == [1, 2, 9, 10]
    assert not events.is_whole and not events.covers("", 1)
    assert events.unread == ["the tracer's journal was full"]


def test_reproducers_of_one_name_do_not_overwrite_each_other(tmp_path):
    scripts = {"torch.clamp": "one", "torch.Tensor.clamp": "other", "torch.abs": None}
    found = [divergence(call, reproducer=script) for call, script in scripts.items()]
    reproducers = Reproducers(found, tmp_path)
    reproducers.write()
    paths = map(reproducers.path_of, found)
    assert [path and path.read_text() for path in paths] == list(scripts.values())
