"""When two lines of output are the same, and how two outputs differ."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from torchmatrix.changes.sequences import first_difference
from torchmatrix.probe.equality import RELATIVE_TOLERANCE, tidy

_NUMBER = re.compile(
    r"(?i)(?<![\w.])(-?\d+\.\d*(?:e[-+]?\d{1,3})?|-?\d+e[-+]\d{1,3})(?![\w.]\w|\d)"
)
# A figure that could be a result, also inside a name such as `epoch=3-loss_0.25.ckpt`.
DECIMAL = re.compile(r"(?<![\d.])\d+\.\d+(?:e[-+]\d+)?(?!\.?\d)")
_TOKEN = re.compile(r"""([^\s=,;:()\[\]{}"'|]+)""")
_VARIABLE = re.compile(r"(?i)\d|[/\\]|^[-+]?(?:nan|inf)$")
_DIGITS_THAT_MAY_ROUND = 4
_LOOK_AHEAD = 50


def tokens_of(line: str) -> list[str]:
    """Words and numbers at the odd places, and what parts them at the even ones."""
    return _TOKEN.split(line)


def shape_of(tokens: Sequence[str]) -> tuple[str, ...]:
    """What all the lines that one `print` writes have in common."""
    return tuple("#" if _VARIABLE.search(token) else token for token in tokens[1::2])


def same_lines(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(first) == len(second) and all(map(same_line, first, second))


def same_line(first: str, second: str) -> bool:
    if first == second:
        return True
    one, other = _NUMBER.split(first), _NUMBER.split(second)
    return (
        len(one) == len(other)
        and all(map(_same_number, one[1::2], other[1::2]))
        and all(a == b or tidy(a) == tidy(b) for a, b in zip(one[::2], other[::2], strict=True))
    )


def rounded(line: str) -> str:
    """The line with three digits of each number, by which lines that may be the same are found."""
    return _NUMBER.sub(lambda number: f"{float(number[0]):.2e}", line)


def align(first: Sequence[str], second: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """Pair the lines of two outputs, in linear time. A line with no partner is paired with None.

    Where two lines have different shapes, the side that can skip fewer lines to meet the other's
    shape skips one. If neither can, the two are taken for versions of each other.
    """
    ours, theirs = ([shape_of(tokens_of(line)) for line in lines] for lines in (first, second))
    i = j = 0
    while i < len(first) and j < len(second):
        skips = _distance(ours, i, theirs[j]), _distance(theirs, j, ours[i])
        takes_ours, takes_theirs = (
            skips[0] <= skips[1],
            skips[1] < skips[0] or skips[0] in (0, math.inf),
        )
        yield first[i] if takes_ours else None, second[j] if takes_theirs else None
        i, j = i + takes_ours, j + takes_theirs
    yield from ((line, None) for line in first[i:])
    yield from ((None, line) for line in second[j:])


def diff_lines(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Each starts with `-`, `+` or a space. A line that agrees is shown before a difference."""
    agreed = first_difference(first, second, same_line)
    lines, context = [], [f" {line}" for line in first[max(0, agreed - 1) : agreed]]
    for old, new in align(first[agreed:], second[agreed:]):
        if old is not None and new is not None and same_line(old, new):
            context = [" ...", f" {old}"] if context else [f" {old}"]
        else:
            lines += context + [sign + text for sign, text in (("-", old), ("+", new)) if text]
            context = []
    return lines


def _distance(shapes: Sequence[object], start: int, wanted: object) -> float:
    ahead = range(start, min(start + _LOOK_AHEAD, len(shapes)))
    return next((index - start for index in ahead if shapes[index] == wanted), math.inf)


def _same_number(first: str, second: str) -> bool:
    """A difference in the eighth digit can carry into the last one printed: 0.1234, 0.1235."""
    if math.isclose(float(first), float(second), rel_tol=RELATIVE_TOLERANCE):
        return True
    one, other = Decimal(first).as_tuple(), Decimal(second).as_tuple()
    return (
        one.exponent == other.exponent
        and min(len(one.digits), len(other.digits)) >= _DIGITS_THAT_MAY_ROUND
        and abs(float(first) - float(second)) < 1.5 * float(f"1e{one.exponent}")
    )
