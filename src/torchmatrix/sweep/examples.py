"""Each change as the smallest script that shows it, and their file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from torchmatrix.changes.kinds import Kind
from torchmatrix.probe.sweep.conditions import Rule
from torchmatrix.probe.sweep.trial import ABOUT_SAVED_TENSORS, NOT_MEASURED, UNAVAILABLE
from torchmatrix.sweep.answers import Answer, classify

EXAMPLES_FILE = Path("sweep", "examples.json")  # in reports/


class Side(NamedTuple):
    """A release that ran a script, and what it printed."""

    version: str
    answer: Answer


class Result(msgspec.Struct, omit_defaults=True):
    """The releases that give one answer, and the answer of the first of them."""

    answer: Answer
    ran: list[str]
    # Other patches of their minors, which give the same as they do on every trial.
    alike: list[str] = []


class Example(msgspec.Struct, kw_only=True, omit_defaults=True, eq=False):
    """One change of one call."""

    api: str
    area: str
    question: str
    before: str  # the releases between which the trials change
    after: str
    old: Side
    new: Side
    call: str
    needs: list[str] = []  # what matters, in words that follow "with"
    is_seeded: bool = False
    script: str
    decisive: tuple[int, ...]
    dtype: str
    rule: Rule | None = None  # if one tells it from all calls that were seen not to change
    results: list[Result] = []
    cases: list[str] = []  # those that explain it

    @property
    def kind(self) -> Kind:
        kind = self.kind_between(self.old.answer, self.new.answer)
        assert kind
        return kind

    def kind_between(self, old: Answer, new: Answer) -> Kind | None:
        return kind_between(self.question, self.dtype, old, new)

    def answer_on(self, version: str) -> Answer | None:
        found = (r.answer for r in self.results if version in r.ran or version in r.alike)
        return next(found, None)


class Attempt(msgspec.Struct, frozen=True):
    """A change of a row that shrinking has started from."""

    api: str
    area: str
    question: str
    before: str
    after: str
    inputs: tuple[str, ...]
    kind: Kind


class Examples(msgspec.Struct, eq=False):
    """What shrinking has made of a table so far."""

    shown: list[Example] = []
    settled: list[Attempt] = []  # a script shows them, or shows that only a new name is behind them
    unshown: list[Attempt] = []


def kind_between(question: str, dtype: str, old: Answer, new: Answer) -> Kind | None:
    if {old.state, new.state} & {UNAVAILABLE, NOT_MEASURED}:
        return None
    if question in ABOUT_SAVED_TENSORS:  # it asks whether backward works, and not what it gives
        old, new = Answer(old.state), Answer(new.state)
    return classify(question, dtype, old, new)


def encode_examples(examples: Examples) -> bytes:
    lists = msgspec.structs.asdict(examples).items()
    return b"{%s}\n" % b",".join(b'"%s":%s' % (n.encode(), one_to_a_line(v)) for n, v in lists)


def one_to_a_line(records: Iterable[object]) -> bytes:
    return b"[\n%s\n]" % b",\n".join(map(msgspec.json.encode, records))
