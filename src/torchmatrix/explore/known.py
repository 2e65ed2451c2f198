"""Which findings the corpus already explains: those on which a known cause's trigger fires."""

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from torchmatrix.changes.releases import Boundary
from torchmatrix.corpus.causes import CaseChange
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.triggers import Triggers, load_triggers
from torchmatrix.explore.symptoms import symptom_of
from torchmatrix.results.folder import published_releases, read_published

Fired = tuple[str, str]  # a cause, and the name of one of its triggers


class Known:
    """The published changes of behaviour by their causes, and the triggers of those."""

    def __init__(self, published: Findings, triggers: Triggers) -> None:
        self.triggers = triggers
        self._changes: dict[str, list[CaseChange]] = defaultdict(list)
        for series in published.series:
            for change in published.changes(series):
                history = published.history(change.case, series)
                if symptom_of(history.cell(change.before), history.cell(change.after)):
                    for cause in change.causes:
                        self._changes[cause].append(replace(change, causes=(cause,)))

    def causes_at(self, boundary: Boundary) -> set[str]:
        return {
            cause
            for cause, changes in self._changes.items()
            if any(change.boundary.overlaps(boundary) for change in changes)
        }

    def explanation(self, found: CaseChange, fired: Collection[Fired]) -> CaseChange | None:
        """A published change of that kind and boundary, which one of these triggers stands for.

        The program was shrunk, so whatever meets a trigger's condition is needed for it to differ.
        """
        matches = [
            change
            for cause, trigger in fired
            for change in self._changes.get(cause, [])
            if change.boundary.overlaps(found.boundary)
            and any(one.trigger == trigger for one in self.triggers.of_case(cause, change.case))
            and change.kind is found.kind
        ]
        return min(matches, key=lambda c: (c.case.length, c.case.id, c.causes), default=None)


@functools.cache
def known_from_published() -> Known:
    results = read_published(set(map(str, published_releases())))
    return Known(Findings(load_corpus(), results), load_triggers())


def cause_of(change: CaseChange) -> tuple[str | None, str]:
    return change.cause, change.after.build.version
