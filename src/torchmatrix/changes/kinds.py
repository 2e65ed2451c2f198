"""What kind of change lies between two observations."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum

from torchmatrix.changes.references import first_wrong
from torchmatrix.probe.equality import (
    same,
    same_but_for_warnings,
    same_but_for_wording,
    same_event,
    unmatched_warnings,
)
from torchmatrix.probe.observation import Observation
from torchmatrix.text import count


class Kind(str, Enum):
    """A kind of change. They are listed worst first."""

    SILENT = "silent"
    BREAKS = "breaks"
    FIXED = "fixed"
    REMOVED = "removed"
    ADDED = "added"
    WARNING = "warning"
    WORDING = "wording"

    def __str__(self) -> str:
        return self.value

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {kind: rank for rank, kind in enumerate(Kind)}


def classify(before: Observation, after: Observation) -> Kind | None:
    """The kind of change between two measured observations, or None if they are the same."""
    if same_but_for_warnings(before, after):
        if same(before, after):
            return None
        return Kind.WORDING if same_but_for_wording(before, after) else Kind.WARNING
    if before["outcome"] == "unavailable":
        return Kind.ADDED
    if after["outcome"] == "unavailable":
        return Kind.REMOVED
    if after["outcome"] == "returned":
        is_fixed = has_failed(before) and not first_wrong(after)
        return Kind.FIXED if is_fixed else Kind.SILENT
    return _between_failures(before, after) if has_failed(before) else Kind.BREAKS


def kind_of_ending(before: Observation, after: Observation) -> Kind | None:
    """`breaks` or `fixed` if the two end differently, where any other failure is a break.

    This is the rule for a script, whose steps are not known. Older baselines follow it for cases.
    """
    if "unavailable" in (before["outcome"], after["outcome"]):
        return None
    if after["outcome"] == "returned":
        return Kind.FIXED if has_failed(before) else None
    return None if _ending(before) == _ending(after) else Kind.BREAKS


def has_failed(observation: Observation) -> bool:
    return observation["outcome"] in ("raised", "crashed")


def _between_failures(before: Observation, after: Observation) -> Kind:
    """What failed already has broken only if it fails sooner, or now ends the process."""
    if before["outcome"] != after["outcome"]:
        return Kind.BREAKS if after["outcome"] == "crashed" else Kind.FIXED
    old, new = before.get("events", []), after.get("events", [])
    if len(new) < len(old):
        return Kind.BREAKS
    if not all(map(same_event, old, new)):
        return Kind.SILENT
    if len(new) > len(old):
        # Before the very same error, a further event may be a hook that did not use to fire.
        is_further = before.get("error") != after.get("error") and not first_wrong(after)
        return Kind.FIXED if is_further else Kind.SILENT
    return Kind.WARNING if any(unmatched_warnings(before, after)) else Kind.WORDING


def tally_of(kinds: Iterable[Kind]) -> str:
    """Such as "3 changes: 2 silent, 1 breaks"."""
    counts = Counter(kinds)
    totals = ", ".join(f"{counts[kind]} {kind}" for kind in Kind if counts[kind])
    return f"{count(counts.total(), 'change')}: {totals}"


def _ending(observation: Observation) -> tuple[str, str | None, int]:
    error = observation.get("error")
    return observation["outcome"], error and error["type"], len(observation.get("events", []))
