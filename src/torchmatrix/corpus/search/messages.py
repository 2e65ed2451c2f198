"""How alike a pasted error and a measured one are."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchmatrix.corpus.search.language import PATTERNS, RULES, parts_of

_WORD = re.compile(r"[a-z_]+")


@dataclass(frozen=True)
class _Words:
    """The words of a text, which remember their phrases."""

    words: tuple[str, ...]
    _phrases: dict[int, set[tuple[str, ...]]] = field(default_factory=dict, compare=False)

    def phrases(self, length: int) -> set[tuple[str, ...]]:
        if length not in self._phrases:
            starts = range(len(self.words) - length + 1)
            self._phrases[length] = {self.words[i : i + length] for i in starts}
        return self._phrases[length]


@dataclass(frozen=True)
class _Reading:
    """A text with its quoted names, and without them."""

    literal: _Words
    nameless: _Words
    names: frozenset[str]  # only of an error that Python gives about anything


class Messages:
    """A log can hold many errors, so each meets only the messages that could score above 0."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._reading = functools.cache(lambda place: _reading(texts[place]))
        self._with_word: dict[str, set[int]] = defaultdict(set)
        for place, text in enumerate(texts):
            # A superset of its words, whichever of its names and shapes are left out.
            for word in {*_WORD.findall(text.lower())}:
                self._with_word[word].add(place)
        self._short = {p for p, text in enumerate(texts) if _may_be_short(text)}

    def scores(self, text: str) -> dict[int, int]:
        """By a message's place. It has all the words of a phrase, or is too short for one."""
        query, places = _reading(text), set()
        for words in (query.literal, query.nameless):
            for phrase in words.phrases(min(RULES["phrase"], len(words.words))) - {()}:
                having = sorted((self._with_word.get(word, set()) for word in phrase), key=len)
                places |= having[0].intersection(*having[1:])
            for first in words.words[:1]:
                places |= self._short & self._with_word.get(first, set())
        return {place: _likeness(query, self._reading(place)) for place in places}


def _may_be_short(text: str) -> bool:
    """Only a quote, a bracket or a node can take words from it."""
    rest = re.split(r"['\"\[(<]|\b0x|output \d|\w*Backward", text[:200], maxsplit=1)[0]
    return len(_WORD.findall(rest.lower())) < RULES["phrase"]


def _likeness(query: _Reading, message: _Reading) -> int:
    """How alike two texts are, out of 100. Quoted names may be the user's, so count for little."""
    if message.names and not _names_agree(query.names, message.names):
        return 0
    literal = _overlap(query.literal, message.literal)
    if not message.nameless.words:  # a KeyError's text is only a name
        return literal
    return (4 * _overlap(query.nameless, message.nameless) + literal) // 5


def _names_agree(asked: frozenset[str], stored: frozenset[str]) -> bool:
    """A name such as `_step_count` tells enough by itself, and one such as `data` does not."""

    def is_akin(name: str) -> bool:
        parts = set(parts_of(name)) - {"torch"}
        return name in asked or any(len(parts.intersection(parts_of(a))) > 2 for a in asked)

    return any("_" in name for name in asked & stored) or all(map(is_akin, stored))


def _overlap(asked: _Words, stored: _Words) -> int:
    """The share of the shorter text's phrases that the other has. An equal opening counts nearly
    in full, since releases reword the advice that follows it."""
    query, message = asked.words, stored.words
    length, opening = min(RULES["phrase"], len(query)), 2 * RULES["phrase"]
    if length < 2 or len(message) < length:
        return 100 if message and query[: max(2, len(message))] == message else 0
    one, other = asked.phrases(length), stored.phrases(length)
    share = 100 * len(one & other) // min(len(one), len(other))
    same_opening = len(query) >= opening and query[:opening] == message[:opening]
    return max(share, 90) if same_opening else share


def _reading(text: str) -> _Reading:
    literal, nameless = _words(text), _without("name", text)
    is_pythons = re.search(PATTERNS["pythons"], text)
    names = frozenset(re.findall(PATTERNS["name"], text, re.ASCII) if is_pythons else ())
    return _Reading(literal, literal if nameless == text else _words(nameless), names)


def _words(text: str) -> _Words:
    return _Words(tuple(_WORD.findall(_without("varying", text).lower())))


def _without(pattern: str, text: str) -> str:
    return re.sub(PATTERNS[pattern], " ", text, flags=re.ASCII)
