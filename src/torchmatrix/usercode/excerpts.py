"""The lines around a finding, which are all of the user's source that a report shows."""

import functools
from collections.abc import Iterable, Iterator

from torchmatrix.masking import masked
from torchmatrix.source.text import source_around
from torchmatrix.usercode.trace.divergence import Divergence

Excerpt = list[tuple[int, str, bool]]  # each line's number and text, and whether it is the place

_CONTEXT = 4  # lines


def places_of(divergence: Divergence | None) -> list[str | None]:
    return [site.at for site in (divergence.site, divergence.origin) if site] if divergence else []


def excerpts(places: Iterable[str | None]) -> Iterator[tuple[str, Excerpt]]:
    for place in dict.fromkeys(filter(None, places)):
        if lines := excerpt(place):
            yield place, lines


def excerpt(place: str) -> Excerpt:
    source, at = source_around(place)
    lines = _masked_lines("\n".join(source))
    shown = range(max(1, at - _CONTEXT), min(len(source), at + _CONTEXT) + 1)
    return [(number, lines[number - 1], number == at) for number in shown]


@functools.lru_cache(maxsize=16)
def _masked_lines(source: str) -> list[str]:
    """As a whole, since what marks a secret may stand on a line that is not shown."""
    return masked(source).split("\n")
