"""What makes two differences the same difference."""

import re
from collections import Counter
from typing import Any, NamedTuple

from torchmatrix.changes.kinds import Kind, classify
from torchmatrix.changes.observation_text import error_gist
from torchmatrix.changes.sequences import first_difference
from torchmatrix.probe.equality import same_but_for_warnings, same_event, same_value
from torchmatrix.probe.observation import Event, Observation, is_measured

_BEHAVIOUR = (Kind.SILENT, Kind.BREAKS, Kind.FIXED)
# Wider than the corpus's, as Adagrad and its kin magnify a gradient that is zero on paper.
_TOLERANCE = 1e-3


class Symptom(NamedTuple):
    """The first point at which two observations part. It outlives the rest of the program."""

    nature: str  # such as "more events", "tensor to None" or "now fails"
    subject: str  # the event, or the error
    is_failure: bool = False


def symptom_of(before: Observation, after: Observation) -> Symptom | None:
    """How two observations differ, or None unless both ran and behaved differently."""
    both_ran = is_measured(before) and is_measured(after)
    if not both_ran or classify(before, after) not in _BEHAVIOUR:
        return None
    events = before.get("events", [])
    old, new = events, after.get("events", [])
    shared = first_difference(old, new, lambda one, other: same_event(one, other, _TOLERANCE))
    old, new = old[shared:], new[shared:]
    if not (old or new) and same_but_for_warnings(before, {**after, "events": events}):
        return None
    if not new and after["outcome"] != "returned":
        return Symptom("now fails", _failure_of(after), is_failure=True)
    if not old and before["outcome"] != "returned":
        return Symptom("no longer fails", _failure_of(before), is_failure=True)
    if old and new and old[0]["name"] == new[0]["name"]:
        was, now = _differing_parts(old[0]["values"], new[0]["values"])
        nature = f"{_sort_of(was)} to {_sort_of(now)}"
        # Wrong numbers flow on, and are the same difference wherever they are seen.
        return Symptom(nature, "" if _is_numbers(was) and _is_numbers(now) else _subject(new[0]))
    was, now = (Counter(event["name"] for event in events) for events in (old, new))
    if new and now[new[0]["name"]] > was[new[0]["name"]]:
        return Symptom("more events", _subject(new[0]))
    if was[old[0]["name"]] > now[old[0]["name"]] or not new:
        return Symptom("fewer events", _subject(old[0]))
    return Symptom("order", " and ".join(sorted(map(_subject, (old[0], new[0])))))


def _failure_of(observation: Observation) -> str:
    if "error" not in observation:
        return "a crash"
    # Shapes, versions and the names of nodes change as a program shrinks.
    return re.sub(r"\d+|(?<=utput \d of )\w+|\w+Backward\w*", "_", error_gist(observation["error"]))


def _subject(event: Event) -> str:
    """What an event is about: `x2.grad` is a `grad`, and `full hook 2` is a `full hook`."""
    return re.sub(r"^(?!autograd)\w+\.| \d+$", "", event["name"])


def _differing_parts(old: Any, new: Any) -> tuple[Any, Any]:
    if _sort_of(old) == _sort_of(new) == "list" and len(old) == len(new):
        pairs = list(zip(old, new, strict=True))
    elif _sort_of(old) == _sort_of(new) == "dict" and old.keys() == new.keys():
        pairs = [(old[key], new[key]) for key in old]
    else:
        return old, new
    return _differing_parts(*next(pair for pair in pairs if not same_value(*pair, _TOLERANCE)))


def _sort_of(value: Any) -> str:
    if value is None:
        return "None"
    return "numbers" if _is_numbers(value) else type(value).__name__


def _is_numbers(value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return isinstance(value, float) or bool({"tensor", "float", "complex"} & keys)
