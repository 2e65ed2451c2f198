"""What differs between two runs on one build. It costs those tokens or lines, on every build."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from torchmatrix.builds.build import Build
from torchmatrix.changes.sequences import first_difference
from torchmatrix.usercode.runs.noise import METRIC
from torchmatrix.usercode.runs.output import (
    DECIMAL,
    align,
    same_line,
    same_lines,
    shape_of,
    tokens_of,
)

Shape = tuple[str, ...]

_VARIES = "<varies>"
_PLAIN_NUMBER = re.compile(r"(?i)[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)[%.]?")
_NAME = re.compile(r"(?=.*[\d/\\]).{6,}")
_METRIC = re.compile(rf"(?i){METRIC}(?!_time$)")  # `loss_time` is how long the loss took
_FRACTION = re.compile(r"\d+/\d+")
_NUMBER_ALONE = re.compile(r"(?<![\w@])\d")
_ABOUT_THE_MACHINE = re.compile(
    r"(?i)(?<![a-z])(?:time|elapsed|duration|sec|seconds|port|localhost|127\.0\.0\.1|mem|memory|rss)(?![a-z])"
)
# Two runs can agree by luck on a shorter number, such as a time of 0.02.
_DIGITS_BEYOND_LUCK = 5
_MOST_TEMPLATES = 100
_EXAMPLE_WIDTH = 80


@dataclass
class Unsteady:
    """What one stream does not repeat. It learns from each build, and then masks on all."""

    is_unordered: bool = False
    results: dict[Build, str] = field(default_factory=dict)  # an example that could be a result
    names: list[str] = field(default_factory=list)  # examples of ids, paths and the like
    # For a shape and a place in it: in which lines of that shape the token differed.
    _tokens: dict[Shape, dict[int, set[int]]] = field(default_factory=dict)
    _labels: set[tuple[Shape, int, str]] = field(
        default_factory=set
    )  # what those tokens were called
    _words: dict[tuple[int, ...], set[Shape]] = field(default_factory=dict)  # by the places masked
    _lines: set[Shape] = field(default_factory=set)
    _shuffled: set[Shape] = field(default_factory=set)  # sorted words that come in any order

    def learn_order(self, first: Sequence[str], second: Sequence[str]) -> None:
        if not same_lines(first, second):
            in_order = sum(map(same_line, first, second))
            self.is_unordered |= sum(map(same_line, _sorted(first), _sorted(second))) > in_order

    def learn(self, build: Build, first: list[str], second: list[str], pids: set[str]) -> None:
        if self.is_unordered:
            first, second = _sorted(first), _sorted(second)
        if same_lines(first, second):
            return
        seen: Counter[Shape] = Counter()
        pairs = list(align(first, second))
        headed = _with_headers(one or "" for one, _ in pairs)
        for (one, other), (ours, header) in zip(pairs, headed, strict=True):
            shape = shape_of(ours)
            seen[shape] += 1
            if one and other and same_line(one, other):
                continue
            theirs, example = tokens_of(other or ""), _example(one or "", other or "")
            places = _differing_places(ours, theirs)
            if shape == shape_of(theirs):
                for place in places:
                    self._tokens.setdefault(shape, {}).setdefault(place, set()).add(seen[shape])
                    self._labels.add((shape, place, _label(place, ours, header)))
            elif sorted(shape) == sorted(shape_of(theirs)):  # a set, say
                self._shuffled.add(tuple(sorted(shape)))
                places = ()
            elif 0 < 2 * len(places) <= len(shape) and len(self._words) < _MOST_TEMPLATES:
                self._words.setdefault(places, set()).add(shape_of(_masked(ours, places)))
            else:
                self._lines |= {shape, shape_of(theirs)}
                places = ()
            if places and all(_is_no_result(p, ours, theirs, header, pids) for p in places):
                self.names.append(example)
            else:
                self.results.setdefault(build, example)
        # Where names are all that it prints, nothing is left to compare.
        if self.names and all(_VARIES in x and not re.search(r"\d", x) for x in self.mask(first)):
            self.results.setdefault(build, self.names[0])

    def mask(self, lines: list[str]) -> list[str]:
        lines = _sorted(lines) if self.is_unordered else lines
        if not (self._tokens or self._words or self._lines or self._shuffled):
            return lines
        seen: Counter[Shape] = Counter()
        kept = []
        for tokens, header in _with_headers(lines):
            shape = shape_of(tokens)
            seen[shape] += 1
            if shape in self._lines or (self._shuffled and tuple(sorted(shape)) in self._shuffled):
                continue
            places = [
                place
                for place, occurrences in self._tokens.get(shape, {}).items()
                if seen[shape] in occurrences
                or (
                    not _is_beyond_luck(tokens[place])
                    and (shape, place, _label(place, tokens, header)) in self._labels
                )
            ]
            for words, shapes in self._words.items():
                if shape_of(_masked(tokens, words)) in shapes:
                    places += words
            kept.append(
                "".join(self._hidden(t) if p in places else t for p, t in enumerate(tokens))
            )
        return kept

    def _hidden(self, token: str) -> str:
        """A figure inside a name still counts, unless some result is known to vary."""
        is_name = not (self.results or _PLAIN_NUMBER.fullmatch(token))
        return " ".join([_VARIES, *(DECIMAL.findall(token) if is_name else ())])


def _with_headers(lines: Iterable[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The tokens of each line, and of the last line of words alone that has as many."""
    headers: dict[int, list[str]] = {}
    for line in lines:
        tokens = tokens_of(line)
        if not _NUMBER_ALONE.search(line):
            headers[len(tokens)] = tokens
        yield tokens, headers.get(len(tokens), tokens)


def _label(place: int, tokens: list[str], header: list[str]) -> str:
    """The word before a token, or else above it. Lines of one shape can hold different things."""
    if place > 1 and tokens[place - 2][0].isalpha():
        return tokens[place - 2]
    return "" if header is tokens else header[place]


def _example(one: str, other: str) -> str:
    start = max(0, first_difference(one, other) - _EXAMPLE_WIDTH * 3 // 4)
    return ", then ".join(repr(line[start : start + _EXAMPLE_WIDTH]) for line in (one, other))


def _differing_places(ours: list[str], theirs: list[str]) -> tuple[int, ...]:
    if ours[::2] != theirs[::2] and shape_of(ours) != shape_of(theirs):
        return ()
    return tuple(p for p in range(1, len(ours), 2) if not same_line(ours[p], theirs[p]))


def _masked(tokens: list[str], places: Collection[int]) -> list[str]:
    return [_VARIES if place in places else token for place, token in enumerate(tokens)]


def _is_no_result(
    place: int, ours: list[str], theirs: list[str], header: list[str], pids: set[str]
) -> bool:
    """Whether the token is an id, a path or a figure about the machine, and no loss or label."""
    pair = ours[place], theirs[place]
    if pids.issuperset(pair) or all(token.isdecimal() and len(token) >= 10 for token in pair):
        return True
    if not all(map(_PLAIN_NUMBER.fullmatch, pair)):
        is_name = any(_NAME.fullmatch(x) and not _PLAIN_NUMBER.fullmatch(x) for x in pair)
        figures = (" ".join(DECIMAL.findall(token)) for token in pair)
        return is_name and same_line(*figures) and not all(map(_FRACTION.fullmatch, pair))
    labels = [*ours[max(1, place - 2) : place], "" if header is ours else header[place]]
    return any(map(_ABOUT_THE_MACHINE.search, labels)) and not any(map(_METRIC.search, labels))


def _is_beyond_luck(token: str) -> bool:
    digits = re.sub(r"\D", "", token).lstrip("0")
    return bool(_PLAIN_NUMBER.fullmatch(token)) and len(digits) >= _DIGITS_BEYOND_LUCK


def _sorted(lines: Sequence[str]) -> list[str]:
    """Not by ids, which come anew in each run."""
    return sorted(lines, key=lambda line: re.sub(r"(?<![\d.])\d{4,}|\b[0-9a-f]{8,}\b", "", line))
