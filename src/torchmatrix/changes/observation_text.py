"""Observations in words. Text in backticks is code."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from torchmatrix.probe.equality import tidy, warnings_of
from torchmatrix.probe.observation import Event, Message, Observation
from torchmatrix.probe.sketches import PARTS, is_large_tensor

_LONGEST_GIST = 140


def show_value(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if isinstance(value, list):
        return "[" + ", ".join(show_value(item, digits) for item in value) + "]"
    if not isinstance(value, dict):
        return repr(value)
    if "tensor" in value:
        return _show_tensor(value, digits)
    if isinstance(value.get("dict"), dict):
        pairs = (f"{key}: {show_value(item, digits)}" for key, item in value["dict"].items())
        return "{" + ", ".join(pairs) + "}"
    if "complex" in value:
        return f"complex({show_value(value['complex'], digits)[1:-1]})"
    return str(value.get("float", value))


def is_zeros(value: Any) -> bool:
    """Whether it is a tensor, and all zeros."""
    if not isinstance(value, dict) or "tensor" not in value:
        return False
    return all(number == 0 for number in _flat(value.get("sums", value["tensor"])))


def show_event(event: Event) -> str:
    values = [
        show_value(value) if name == "value" else f"{name}={show_value(value)}"
        for name, value in event["values"].items()
    ]
    return f"{event['name']}: {', '.join(values)}" if values else event["name"]


def gist(message: Message) -> str:
    """The type, and the first sentence of the text."""
    sentence = re.split(r"(?<=[a-z)`'\"]{2})\. ", tidy(message["text"]))[0].rstrip(".")
    if len(sentence) > _LONGEST_GIST:
        sentence = sentence[:_LONGEST_GIST].rsplit(" ", 1)[0].rstrip(",:;") + "..."
    return f"{message['type']}: {sentence}" if sentence else message["type"]


def gist_as_prose(message: Message) -> str:
    """With code in single backticks. torch doubles some, and a gist may end between two."""
    text = re.sub(r"``([^`]+)``", r"`\1`", gist(message))
    return "".join(text.rsplit("`", 1)) if text.count("`") % 2 else text


def show_observation(observation: Observation) -> list[str]:
    """A line for each event and warning, and one for how it ended unless that is the usual way."""
    lines = list(map(show_event, observation.get("events", [])))
    lines += [f"warns {w['type']}: {w['text']}" for w in warnings_of(observation)]
    outcome = observation["outcome"]
    if outcome == "raised":
        lines.append(f"raises {observation['error']['type']}: {tidy(observation['error']['text'])}")
    elif outcome == "crashed":
        lines.append(f"crashes ({observation['reason']})")
    elif outcome == "unavailable":
        lines.append(f"unavailable: there is no `{observation['reason']}`")
    elif outcome != "returned":
        lines.append(f"not measured: {observation['reason']}")
    return lines or ["runs to its end, and observes nothing"]


def _show_tensor(value: dict[str, Any], digits: int) -> str:
    parts = [show_value(value["tensor"], digits)] if value["tensor"] is not None else []
    parts += [
        f"{key}={show_value(value[key], digits)}" for key in ("shape", "sums") if key in value
    ]
    for key, name in zip(PARTS, ("range", "imaginary_range"), strict=True):
        if is_large_tensor(value) and key in value:
            parts.append(f"{name}={show_value(value[key]['range'], digits)}")
    parts += [str(value[key]) for key in ("dtype", "layout") if key in value]
    return f"tensor({', '.join(parts)})"


def _flat(numbers: Any) -> Iterator[Any]:
    if isinstance(numbers, list):
        for item in numbers:
            yield from _flat(item)
    else:
        yield numbers


def error_gist(error: Message) -> str:
    """An error's gist, without the description of the tensor that some go on to."""
    return gist({**error, "text": error["text"].partition(": [")[0]})


def processor_note(processors: Iterable[str]) -> str | None:
    named = " and on ".join(dict.fromkeys(processors))
    return f"Seeded numbers can depend on the CPU. These were drawn on {named}." if named else None
