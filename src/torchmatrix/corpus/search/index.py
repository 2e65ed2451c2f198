"""All that a search reads, as plain data. The command and the report's page get the same."""

from typing import Any

import msgspec

Scores = dict[int, int]  # by an entry's place


class Step(msgspec.Struct):
    """One change of a case."""

    kind: str
    label: str
    releases: list[str]  # it came with one of these
    cause: str | None
    data: dict[str, Any]  # for `--json`


class Wording(msgspec.Struct):
    """An error or a warning of one case."""

    type: str
    text: int  # its place in `Index.texts`, since many cases share a message
    raised: bool
    gist: str
    versions: list[str]  # the releases that give it, in any wording
    where: str  # the same, in words
    cause: str | None  # of the change that brings it, or else of the one that ends it


class Entry(msgspec.Struct):
    """One case."""

    id: str
    title: str
    page: str
    lift: int  # in percent, for a match by words
    library: bool
    wordings: list[Wording]
    steps: list[Step]
    cause: str | None  # of its commonest change, or of several the latest
    advice: list[str]  # a remedy with its price, or else a note
    has_way_out: bool


class Lead(msgspec.Struct):
    """The case and the step that stand for what one cause does at one release."""

    entry: int
    step: int
    is_pressing: bool


class WordIndex(msgspec.Struct):
    """Every word is stemmed here, so that a search needs no stemmer."""

    stems: dict[str, str]  # of every word, in its plain spelling
    synonyms: dict[str, list[str]]  # by stem
    scores: dict[str, Scores]  # by stem
    worths: dict[str, int]  # by stem: the score that it could reach
    unknown: int  # the worth of a word that no case has


class Index(msgspec.Struct):
    """The cases of some results."""

    entries: list[Entry]  # in the order that settles ties
    texts: list[str]
    words: WordIndex
    leads: list[Lead]  # the commonest first
    releases: list[str]  # those that were measured, the oldest first
