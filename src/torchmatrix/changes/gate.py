"""Which changes fail a CI job."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from torchmatrix.changes.baseline import Baseline
from torchmatrix.changes.change import Change
from torchmatrix.changes.kinds import Kind


@dataclass(frozen=True)
class Gate:
    """The kinds of change that fail, unless the baseline accepts them. With no kinds, it is off."""

    kinds: Collection[Kind] = ()
    baseline: Baseline = field(default_factory=lambda: Baseline([]))
    can_fail: bool = True  # False if the command finds none of those kinds

    def stops(self, changes: Iterable[Change[Any, Any]]) -> list[Change[Any, Any]]:
        by_case = self.baseline.by_case()
        used: set[int] = set()

        def is_new(change: Change[Any, Any]) -> bool:
            alike = [
                accepted
                for name in change.names_among(by_case)
                for accepted in by_case.get(name, [])
                if accepted.boundary.overlaps(change.boundary)
            ]
            kinds = {change.kind, *change.marks}.intersection(self.kinds)
            if not (change.is_counted and kinds):
                return not all(change.is_accepted(kind, alike) for kind in kinds)
            for entry in sorted(alike, key=lambda entry: entry.sentence != change.sentence):
                if id(entry) not in used and all(change.is_accepted(k, [entry]) for k in kinds):
                    used.add(id(entry))
                    return False
            return True

        listed = [change for change in changes if change.by_torch]
        sentences = {entry.sentence for entries in by_case.values() for entry in entries}
        unmoved_first = sorted(listed, key=lambda change: change.sentence not in sentences)
        new = set(filter(is_new, unmoved_first))
        return [change for change in listed if change in new]

    def accepts(self, changes: Collection[Change[Any, Any]]) -> list[Change[Any, Any]]:
        """Those that would fail but for the baseline."""
        stopped = set(self.stops(changes))
        return [change for change in Gate(self.kinds).stops(changes) if change not in stopped]
