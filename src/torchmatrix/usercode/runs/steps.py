"""Compare the light logs of two runs, to find the steps that deserve a closer look.

Two releases round differently, and training amplifies that. So a *gap* between two values counts
only if it is far above every gap before it. With gaps of 1e-7, 1e-6, 4e-3 (a ReLU tips over), 9e-3
and 0.6, only the last is a jump. A jump is no finding: it only says where to record the calls.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

# The least gap that can be a jump. One ReLU that tips over can move a gradient by some percent.
_LEAST = {"loss": 1e-4, "gradients": 0.05, "weights": 1e-3, "learning rates": 1e-6}
_GROWTH = 10  # how much a gap may exceed the widest before it
_LEAP = 3  # the same, once the output differs and a closer look is worth more
_SHARE_OF_LARGEST = 0.1  # a training that converges ends in small numbers that are all noise


class Block(msgspec.Struct):
    """A line of the light log, as probe/trace/steps.py writes it: the steps up to `step`."""

    step: int
    values: dict[str, list[float] | None]  # a norm and a projection, unless they are not finite
    pattern: int  # a checksum of the events, and of which gradients were None
    random: int  # a checksum of the generator's state
    totals: dict[str, int]
    is_stopped: bool = False


class Jump(NamedTuple):
    """A block of steps in which two runs part."""

    after: int  # the last step before it
    step: int
    what: str


def read_blocks(log: bytes) -> list[Block]:
    return msgspec.json.Decoder(Block).decode_lines(log)


def has_steps(logs: Mapping[str, Sequence[Block]]) -> bool:
    """Whether any of these processes trains."""
    totals = (block.totals for blocks in logs.values() for block in blocks)
    return any(counts.keys() & {"backward", "grad", "step"} for counts in totals)


def first_jump(old: Sequence[Block], new: Sequence[Block], start: int = 1) -> Jump | None:
    """The first, from step `start` on, in the values, the random state or the number of steps."""
    widest, largest, after = 0.0, dict.fromkeys(_LEAST, 0.0), start - 1
    for one, other in _pairs(old, new, start):
        if one.step != other.step:
            return Jump(after, min(one.step, other.step), "the number of steps")
        gaps = {name: _gap(one.values[name], other.values[name], largest, name) for name in _LEAST}
        for name, gap in gaps.items():
            if gap > _LEAST[name] + _GROWTH * widest:
                return Jump(after, one.step, f"the {name}")
        if one.random != other.random:
            return Jump(after, one.step, "the random state")
        widest, after = max(widest, *gaps.values()), one.step
    return None


def are_close(old: Sequence[Block], new: Sequence[Block]) -> bool:
    """Whether no gap in any step is wide enough to be a jump in the loss."""
    largest = dict.fromkeys(_LEAST, 0.0)
    return (len(old) == len(new) and not first_jump(old, new)) and all(
        _gap(one.values[name], other.values[name], largest, name) <= _LEAST["loss"]
        for one, other in _pairs(old, new, 1)
        for name in _LEAST
    )


def first_other_pattern(old: Sequence[Block], new: Sequence[Block], start: int = 1) -> Jump | None:
    """The first block with other events that follows one with the same. It may do no harm."""
    for (was, was_too), (one, other) in pairwise(_pairs(old, new, start)):
        if was.pattern == was_too.pattern and one.pattern != other.pattern:
            return Jump(was.step, one.step, "the events")
    return None


def leaps(old: Sequence[Block], new: Sequence[Block]) -> Iterator[Jump]:
    """Each block in which a gap, however small, begins or far outgrows all those before it."""
    widest, largest, after = dict.fromkeys(_LEAST, 0.0), dict.fromkeys(_LEAST, 0.0), 0
    for one, other in _pairs(old, new, 1):
        gaps = {name: _gap(one.values[name], other.values[name], largest, name) for name in _LEAST}
        if name := next((n for n, gap in gaps.items() if gap > _LEAP * widest[n]), None):
            yield Jump(after, one.step, f"the {name}")
        widest, after = {name: max(gap, widest[name]) for name, gap in gaps.items()}, one.step


def _pairs(old: Sequence[Block], new: Sequence[Block], start: int) -> Iterator[tuple[Block, Block]]:
    return (pair for pair in zip(old, new, strict=False) if pair[0].step >= start)


def _gap(
    old: list[float] | None, new: list[float] | None, largest: dict[str, float], name: str
) -> float:
    if old is None or new is None or old == new:
        return 0.0 if old == new else math.inf
    largest[name] = max(largest[name], abs(old[0]), abs(new[0]))
    scale = max(abs(old[0]), abs(new[0]), _SHARE_OF_LARGEST * largest[name])
    return max(abs(a - b) for a, b in zip(old, new, strict=True)) / (scale or 1)
