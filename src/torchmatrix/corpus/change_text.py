"""Changes in the terminal: about a screen of them, or all."""

from collections.abc import Iterator, Sequence

from torchmatrix.changes.coverage import Coverage
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.cards import (
    Card,
    cards_between,
    cards_of,
    in_release_order,
    most_pressing,
    tally,
)
from torchmatrix.corpus.diff import Diff
from torchmatrix.corpus.edits import price_of
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.history import CaseHistory
from torchmatrix.display.terminal import line
from torchmatrix.probe.cases import Case
from torchmatrix.text import count

_INDENT = 9
_FEW = 10  # this many changes are listed however rare they are
_MOST_WITH_EDITS = 12  # more than this get one line each
_MOST_LISTED = 24
_MOST_RARE = 5


def diff_lines(
    findings: Findings, diff: Diff, coverage: Coverage, unchanged: str, *, everything: bool
) -> Iterator[str]:
    start, end = diff.start.build, diff.end.build
    way = "back to" if end.release < start.release else "to"
    heading = f"From torch {start.version} {way} {end.version} ({diff.series.label})"
    yield line(heading, style="heading")
    cards = cards_between(findings, diff, with_wording=True)
    yield from change_lines(cards, unchanged, everything=everything)
    detours = cards_of(findings, diff.series, diff.changed_back)
    aside = [
        ("Changed and changed back in between", len(detours), "change"),
        ("Not measured at one end or both", len(diff.not_measured), "case"),
    ]
    back, missing = (f"{what}: {count(n, noun)}." if n else "" for what, n, noun in aside)
    if everything and detours:
        yield from (line(), line(back, style="heading"))
        for card in in_release_order(detours):
            yield line(f"{card.lead.label}: {card.headline} ({card.lead.case.id})", indent=2)
    if everything and missing:
        yield from (line(), line(missing, style="heading"))
        yield line(", ".join(case.id for case in diff.not_measured), indent=2, style="quiet")
    if not everything and (back or missing):
        yield line(f"{back} {missing} --all lists them.", style="quiet")
    if coverage.holes:
        yield line(coverage.holes_text)


def change_lines(cards: Sequence[Card], unchanged: str, *, everything: bool) -> Iterator[str]:
    """The changes and their totals. If there are none, the last line is `unchanged`."""
    counted = [card for card in cards if everything or card.kind is not Kind.WORDING]
    listed, which = (counted, "") if everything else _chosen(counted)
    if everything:
        for card in listed:
            yield from (line(), *_full_lines(card))
    elif listed:
        yield line()
        for card in in_release_order(listed):
            yield from _brief_lines(card, with_edit=len(listed) <= _MOST_WITH_EDITS)
    sentences = [f"{tally(counted)}." if counted else unchanged]
    if len(listed) < len(counted):
        sentences.append(f"{which}; --all lists the rest.")
    elif len(counted) < len(cards):
        sentences.append("--all shows changes of wording too.")
    yield from (line(), line(" ".join(sentences)))
    if listed and not everything:
        yield line("`torchmatrix show CASE` has each edit's code and its price.", style="quiet")


def _chosen(cards: Sequence[Card]) -> tuple[Sequence[Card], str]:
    """Those that get a place on the screen, and words that say which they are."""
    if len(cards) <= _FEW:
        return cards, ""
    pressing = most_pressing(cards)
    if not pressing:
        return cards[:_MOST_RARE], (
            f"None that is silent or breaks code is common, so these are the worst {_MOST_RARE}"
        )
    common = "common " if all(card.frequency for card in pressing) else ""
    some = f"{_MOST_LISTED} of " if len(pressing) > _MOST_LISTED else ""
    which = f"Listed: {some}the {count(len(pressing), f'{common}silent or breaking cause')}"
    return pressing[:_MOST_LISTED], which


def _brief_lines(card: Card, *, with_edit: bool) -> Iterator[str]:
    lead = card.lead
    first = [f"{lead.label}: {card.headline}", card.intent]
    if card.causes and lead.caveat:
        first.append(f"({lead.caveat})")
    if card.kind is Kind.SILENT and card.failures:
        first.append("(It also makes some code fail.)")
    second = [None if card.causes else lead.case.title, card.advice] if with_edit else []
    (second if any(second) else first).append(f"[{lead.case.id}]")
    yield line(" ".join(first), prefix=card.kind, indent=_INDENT, style=card.kind)
    if any(second):
        yield line(" ".join(filter(None, second)), indent=_INDENT, style="quiet")


def _full_lines(card: Card) -> Iterator[str]:
    lead, *others = card.changes
    yield line(f"{lead.label}: {card.headline}", prefix=card.kind, indent=_INDENT, style=card.kind)
    details = card.details
    details += [f"API: {', '.join(lead.case.apis)}"] if lead.case.apis else []
    details += [f"Also {change.case.id} ({change.kind}): {change.headline}" for change in others]
    yield from (line(detail, indent=_INDENT, style="quiet") for detail in details)


def way_out(history: CaseHistory) -> str | None:
    """The best remedy, or else the description: what has always failed can have no remedy."""
    description = history.case.description
    return next(iter(remedy_texts(history)), f"Note: {description}" if description else None)


def best_price(history: CaseHistory) -> list[str]:
    return price_texts(history.remedies[0].remedy) if history.remedies else []


def price_texts(remedy: Case) -> list[str]:
    return [f"Price: {price}"] if (price := price_of(remedy)) else []


def remedy_texts(history: CaseHistory) -> list[str]:
    texts = [
        f"Remedy: {verdict.remedy.title} ({verdict.summary(history.releases)})"
        for verdict in history.remedies
    ]
    no_remedy = history.case.no_remedy
    return texts or ([f"Remedy: none. {no_remedy}"] if no_remedy else [])
