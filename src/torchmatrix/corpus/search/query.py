"""What a text asks: about errors and warnings, about releases, or about an upgrade at large."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix.corpus.search.language import PATTERNS, VAGUE, plain, words_of


class Pasted(NamedTuple):
    """One error or warning of a traceback or a log."""

    type: str
    text: str

    @property
    def is_warning(self) -> bool:
        return self.type.endswith("Warning")


class Span(NamedTuple):
    """The releases that a text names. With none, it names one that was not measured."""

    name: str
    releases: list[str]


def as_typed(text: str) -> str:
    """Without what a terminal or a web page adds to a copy."""
    return re.sub(PATTERNS["colour"], "", text).replace("\xa0", " ")


def has(pattern: str, text: str) -> bool:
    return bool(re.search(PATTERNS[pattern], text, re.ASCII))


def pasted_in(text: str) -> list[Pasted]:
    """Errors before warnings, and the last of them first, as it is what ended the program.

    Those that differ only in their numbers are one.
    """
    found = [Pasted(*groups) for groups in re.findall(PATTERNS["message"], text, re.ASCII)]
    distinct: dict[str, Pasted] = {}
    found.reverse()
    for one in sorted(found, key=lambda one: one.is_warning):
        distinct.setdefault(re.sub(r"[0-9]+", "", one.type + one.text.partition("\n")[0]), one)
    return list(distinct.values())


def span_in(text: str, measured: Sequence[str]) -> Span | None:
    """One release stands for its minor up to that patch. Two stand for the way between them."""
    names = [name for name in re.findall(PATTERNS["release"], text, re.ASCII | re.I) if name]
    if not names:
        return None
    low, *_, high = sorted([*names, *names], key=_numbers)
    reached = [release for release in measured if _numbers(release) <= _numbers(high)]
    if low == high:
        minor = _numbers(low)[:2]
        return Span(f"in {low}", [release for release in reached if _numbers(release)[:2] == minor])
    return Span(f"from {low} to {high}", [r for r in reached if _numbers(r) > _numbers(low)])


def without_releases(text: str) -> str:
    return re.sub(PATTERNS["release"], " ", text, flags=re.ASCII | re.I)


def _numbers(release: str) -> list[int]:
    """A minor stands for its last patch."""
    return [*map(int, re.findall(r"[0-9]+", release)), 999][:3]


def complaint_in(text: str) -> str | None:
    """The kind of change that it complains of, if it is about a program's results as a whole."""
    if says("silent", text) and (says("subject", text) or says("upgrade", text)):
        return "silent"
    return "breaks" if says("breaks", text) and says("upgrade", text) else None


def says(group: str, text: str) -> bool:
    return any(plain(word) in VAGUE[group] for word in words_of(text))
