"""What one case did along one series."""

import functools
from dataclasses import dataclass, replace

from torchmatrix.changes.difference_text import describe
from torchmatrix.changes.history import History
from torchmatrix.changes.kinds import Kind, classify, kind_of_ending
from torchmatrix.changes.observation_text import processor_note
from torchmatrix.corpus.causes import CaseChange, CaseRange, declared_causes
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.remedies import RemedyVerdict, judge_remedy
from torchmatrix.probe.cases import Case
from torchmatrix.probe.equality import tidy, warnings_of
from torchmatrix.probe.observation import (
    Message,
    Observation,
    on_other_processors,
    why_not_measured,
)
from torchmatrix.results.format import Results


@dataclass(eq=False)
class CaseHistory(History[Case, Results, Observation]):
    """The history of a case, with its declared causes and its remedies."""

    corpus: Corpus

    classify = staticmethod(classify)
    describe = staticmethod(describe)
    gap = staticmethod(why_not_measured)

    def cell(self, member: Results) -> Observation:
        return self.corpus.cell_of(member, self.case)

    @functools.cached_property
    def remedies(self) -> list[RemedyVerdict]:
        """The verdict on each remedy. The one that holds most widely comes first."""
        verdicts = [
            judge_remedy(
                remedy,
                [(m.build.version, self.corpus.cell_of(m, remedy)) for m in self.series.members],
                self.ranges,
            )
            for remedy in self.corpus.remedies_of(self.case)
        ]
        return sorted(verdicts, key=lambda verdict: -len(verdict.holds_on))

    @property
    def processor_note(self) -> str | None:
        """For a case that observes random numbers, the CPUs that drew them."""
        cells = (seen for found in self.ranges for seen in found.observations)
        return processor_note(seen["processor"] for seen in cells if "processor" in seen)

    def between(self, old: CaseRange, new: CaseRange) -> CaseChange | None:
        change = super().between(old, new)
        if change is None or change.kind is Kind.ADDED:
            return change
        change = for_baselines(change, old.observation, new.observation)
        return replace(change, causes=declared_causes(self.case, change.boundary))

    def confounder(self, before: Results, after: Results) -> tuple[str | None, bool]:
        cells = self.cell(before), self.cell(after)
        old, new = (cell.get("library") for cell in cells)
        if old != new:
            return f"the library changes too, from {old} to {new}", False
        if on_other_processors(*cells):
            old, new = (cell["processor"] for cell in cells)
            return f"the CPU changes too, from {old} to {new}", False
        return super().confounder(before, after)


def messages_of(seen: Observation) -> list[tuple[Message, bool]]:
    """Its error and its warnings, tidied, each with whether it was raised."""
    messages = [(warning, False) for warning in warnings_of(seen)]
    if error := seen.get("error"):
        messages.insert(0, ({"type": error["type"], "text": tidy(error["text"])}, True))
    return messages


def for_baselines(change: CaseChange, old: Observation, new: Observation) -> CaseChange:
    """An older baseline accepts the change under the kind that it had then.

    A fix is marked, so that a baseline written today does not accept a wrong result in its place.
    """
    marks: dict[Kind, list[str]] = {Kind.FIXED: []} if change.kind is Kind.FIXED else {}
    return replace(change, marks=marks, former_kind=kind_of_ending(old, new))
