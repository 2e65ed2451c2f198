"""What the first page shows: the worst changes, and how many each release brought."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise

from torchmatrix.builds.spec import minor_of
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.series import StoredSeries
from torchmatrix.corpus.cards import (
    Card,
    cards_along,
    cards_between,
    in_release_order,
    most_pressing,
)
from torchmatrix.corpus.diff import Diff, fill_diff
from torchmatrix.corpus.findings import Findings
from torchmatrix.results.format import Results

_WORST = 10


@dataclass(frozen=True)
class Bar:
    """How many changes `diff` finds between two releases."""

    minor: str
    start: str
    end: str
    kinds: Counter[str]  # silent, breaks and other

    @property
    def total(self) -> int:
        return self.kinds.total()


@dataclass(frozen=True)
class Overview:
    """The changes of one series, as the first page and the list of changes show them."""

    series: StoredSeries
    versions: list[str]  # those with measurements
    cards: list[Card]
    bars: list[Bar]
    whole: Bar | None  # from the first release straight to the last

    @property
    def worst(self) -> list[Card]:
        """Half are silent. The breaks are the newest, which most upgrades still have ahead."""
        pressing = most_pressing(self.cards)
        silent = [card for card in pressing if card.kind is Kind.SILENT]
        breaks = [card for card in pressing if card.kind is not Kind.SILENT]
        breaks.sort(key=lambda card: (-card.rarity, card.lead.boundary.high), reverse=True)
        silent = silent[: max(_WORST // 2, _WORST - len(breaks))]
        others = (card for card in self.cards if not card.is_pressing)
        return [*silent, *breaks, *others][:_WORST]

    @property
    def by_release(self) -> list[tuple[str, list[Card]]]:
        """Under the first release that was seen to have them, the newest first."""
        releases = groupby(in_release_order(self.cards), lambda card: card.lead.after.build.version)
        return [(version, list(cards)) for version, cards in releases][::-1]


def overview_of(findings: Findings, series: StoredSeries) -> Overview:
    members = series.measured
    minors = groupby(members, lambda member: minor_of(member.build.release))
    stops = dict.fromkeys([*members[:1], *([*patches][-1] for _, patches in minors)])
    return Overview(
        series=series,
        versions=[member.build.version for member in members],
        cards=cards_along(findings, series),
        bars=[_bar(findings, series, start, end) for start, end in pairwise(stops)],
        whole=_bar(findings, series, members[0], members[-1]) if members[1:] else None,
    )


def _bar(findings: Findings, series: StoredSeries, start: Results, end: Results) -> Bar:
    cards = cards_between(findings, fill_diff(findings, Diff(series, start, end)))
    kinds = (c.kind.value if c.kind in (Kind.SILENT, Kind.BREAKS) else "other" for c in cards)
    return Bar(minor_of(end.build.release), start.build.version, end.build.version, Counter(kinds))
