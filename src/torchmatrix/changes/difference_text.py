"""The sentence that says how two observations differ."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchmatrix.changes.kinds import Kind, has_failed
from torchmatrix.changes.observation_text import gist_as_prose, is_zeros, show_value
from torchmatrix.changes.references import first_wrong, result_key
from torchmatrix.changes.sequences import first_difference
from torchmatrix.changes.sketch_text import contrast_sketches
from torchmatrix.probe.equality import (
    is_reworded,
    same_event,
    same_value,
    unmatched_warnings,
    warnings_of,
)
from torchmatrix.probe.observation import Event, Observation


def describe(kind: Kind, before: Observation, after: Observation) -> str:
    if kind is Kind.ADDED:
        return f"`{before['reason']}` is now available"
    if kind is Kind.REMOVED:
        return f"`{after['reason']}` is no longer available"
    if kind is Kind.FIXED:
        return _describe_fix(before, after)
    if kind is Kind.BREAKS:
        return _describe_break(before, after)
    if kind is Kind.SILENT:
        return _describe_silent(before, after)
    if kind is Kind.WARNING:
        return _describe_warnings(before, after)
    if "error" in before and before["error"]["type"] != after["error"]["type"]:
        return (
            f"still fails, now with {gist_as_prose(after['error'])} (was {before['error']['type']})"
        )
    old = warnings_of(before)
    reworded = [warning for warning in warnings_of(after) if warning not in old] or old
    if old != warnings_of(after):
        return f"the warning is reworded, to {gist_as_prose(reworded[0])}"
    return f"the error is reworded, to {gist_as_prose(after['error'])}"


def _failure(observation: Observation) -> str:
    if observation["outcome"] == "crashed":
        return f"crashes ({observation['reason']})"
    return f"raises {gist_as_prose(observation['error'])}"


def _place(observation: Observation) -> str:
    events = observation.get("events", [])
    return f"after `{events[-1]['name']}`" if events else "before any event"


def _describe_fix(before: Observation, after: Observation) -> str:
    if after["outcome"] == "returned":
        return f"no longer {_failure(before)}"
    if before["outcome"] != after["outcome"]:
        return f"no longer {_failure(before)}, but {_failure(after)}"
    return f"now gets further, and {_place(after)} {_failure(after)}"


def _describe_break(before: Observation, after: Observation) -> str:
    if before["outcome"] == "returned":
        return f"now {_failure(after)}" + (" (was a wrong result)" if first_wrong(before) else "")
    if before["outcome"] != after["outcome"]:
        return f"now {_failure(after)}, where it raised {before['error']['type']}"
    return f"now fails sooner, and {_place(after)} {_failure(after)}"


def _describe_silent(before: Observation, after: Observation) -> str:
    wrong = first_wrong(after)
    if wrong and has_failed(before) and not has_failed(after):
        key = result_key(wrong)
        result, reference = _contrast(wrong["values"][key], wrong["values"]["reference"])
        subject = f"`{wrong['name']}`" if key == "value" else f"at `{wrong['name']}`, `{key}`"
        gone = f"raises {before['error']['type']}" if "error" in before else "crashes"
        return f"no longer {gone}, but is wrong: {subject} is {result}, and should be {reference}"
    sentence = _describe_events(before.get("events", []), after.get("events", []))
    if bool(wrong) == bool(first_wrong(before)):
        return sentence
    return f"{sentence} (the {'new' if wrong else 'former'} result is wrong by the reference)"


def _describe_warnings(before: Observation, after: Observation) -> str:
    lost, gained = unmatched_warnings(before, after)
    if not gained:
        return f"no longer warns {gist_as_prose(lost[0])}"
    former = [old["type"] for old in lost if is_reworded(old["text"], gained[0]["text"])]
    return f"now warns {gist_as_prose(gained[0])}" + (f" (was {former[0]})" if former else "")


def _describe_events(before: Sequence[Event], after: Sequence[Event]) -> str:
    old, new = [event["name"] for event in before], [event["name"] for event in after]
    if old == new:
        return _describe_values(before, after)
    was, now = Counter(old), Counter(new)
    if was == now:
        index = first_difference(old, new)
        return f"`{new[index]}` now fires before `{old[index]}`"
    changed = [name for name in dict.fromkeys(new + old) if was[name] != now[name]]
    clauses = [_describe_count(name, was[name], new) for name in changed]
    more = f", and {len(clauses) - 2} more" if len(clauses) > 2 else ""
    return "; ".join(clauses[:2]) + more


def _describe_count(name: str, was: int, names: list[str]) -> str:
    now = names.count(name)
    if not now:
        return f"`{name}` no longer fires"
    if was:
        return f"`{name}` now fires {_times(now)}, not {_times(was)}"
    index = names.index(name)
    following = [other for other in names[index:] if other != name]
    if following:
        return f"`{name}` now fires, before `{following[0]}`"
    return f"`{name}` now fires" + (f", after `{names[index - 1]}`" if index else "")


def _describe_values(before: Sequence[Event], after: Sequence[Event]) -> str:
    index = first_difference(before, after, same_event)
    name, old, new = after[index]["name"], before[index]["values"], after[index]["values"]
    key = first_differing_key(new, old)
    names = [event["name"] for event in after]
    event = f"`{name}`" + (
        f" no. {names[: index + 1].count(name)}" if names.count(name) > 1 else ""
    )
    subject = event if key == "value" else f"at {event}, `{key}`"
    if key not in old or key not in new:
        return f"{subject} is {'now' if key in new else 'no longer'} observed"
    if sketched := _contrast_large(old[key], new[key]):
        return f"{subject} {sketched}"
    was, now = _contrast(old[key], new[key])
    return f"{subject} is now {now}, not {was}"


def first_differing_key(one: dict[str, Any], other: dict[str, Any]) -> str:
    shared = one.keys() & other.keys()
    return next(k for k in [*one, *other] if k not in shared or not same_value(one[k], other[k]))


def _contrast_large(old: Any, new: Any) -> str | None:
    """For a large tensor, which may be an item of a list or a dict."""
    items: list[tuple[Any, Any, Any]] = []
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        items = list(zip(range(len(old)), old, new, strict=True))
    elif all(isinstance(v, dict) and isinstance(v.get("dict"), dict) for v in (old, new)):
        items = [(key, it, new["dict"].get(key)) for key, it in old["dict"].items()]
    for key, was, now in items:
        if not same_value(was, now):
            inner = _contrast_large(was, now)
            return inner and f"at `[{key!r}]` {inner}"
    return contrast_sketches(old, new) if is_zeros(old) == is_zeros(new) else None


def _contrast(old: Any, new: Any) -> tuple[str, str]:
    """Two values as text, as briefly as still tells them apart."""
    if is_zeros(old) != is_zeros(new):
        return ("zeros", show_value(new)) if is_zeros(old) else (show_value(old), "zeros")
    digits = next((n for n in range(4, 10) if show_value(old, n) != show_value(new, n)), 17)
    return show_value(old, digits), show_value(new, digits)


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number} times")
