"""Whether a call that fits one signature fits another."""

import pytest

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.apis.signatures import Signature, Use, may_misfit, misfit


def overloads(*texts, is_native=False):
    return [Signature(tuple(text.split()), is_native) for text in texts]


OLD = overloads("params lr=1 verbose=False eps=0")


@pytest.mark.parametrize(
    ("new", "use", "kind", "words"),
    [
        ("params lr=1 eps=0", Use(1, ["verbose"]), Kind.BREAKS, "is given `verbose`"),
        (
            "params lr=1 eps=0",
            Use(3, ()),
            Kind.SILENT,
            "by position, where it takes `eps`",
        ),
        ("params lr=1 eps=0", Use(3, ["eps"]), Kind.BREAKS, "`eps` by keyword, whose place"),
        ("params lr=1 * verbose=False eps=0", Use(3, ()), Kind.BREAKS, "3 arguments by position"),
        ("params lr verbose=False eps=0", Use(1, ()), Kind.BREAKS, "is not given `lr`"),
        ("parameters lr=1 verbose=False eps=0", Use(0, ["params"]), Kind.BREAKS, "`params`"),
    ],
)
def test_a_call_that_does_not_fit(new, use, kind, words):
    new = overloads(new)
    found = misfit(use, OLD, new)
    assert found[0] is kind and words in found[1]
    assert may_misfit(OLD, new)


@pytest.mark.parametrize(
    ("new", "use"),
    [
        ("params lr=1 eps=0", Use(2, ["eps"])),
        ("parameters lr=1 verbose=False eps=0", Use(4, ())),
        ("params lr verbose=False eps=0", Use(1, ["lr"])),
        ("*args **kwargs", Use(3, ["eps"])),
    ],
)
def test_a_call_that_still_fits(new, use):
    assert misfit(use, OLD, overloads(new)) is None


@pytest.mark.parametrize("new", ["params lr=2 verbose=False eps=0 fused=None", "*args **kwargs"])
def test_an_api_that_only_takes_more_need_not_be_watched(new):
    assert not may_misfit(OLD, overloads(new))
