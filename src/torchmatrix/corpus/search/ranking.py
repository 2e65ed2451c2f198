"""Answer a text: each of its errors apart, or its words, with the changes of its release first."""

import functools
import re
from dataclasses import dataclass, field, replace

from torchmatrix.corpus.search.index import Entry, Index, Lead, Scores, Wording
from torchmatrix.corpus.search.language import (
    FILLER,
    PATTERNS,
    PHRASES,
    REWRITES,
    RULES,
    VAGUE,
    plain,
    words_of,
)
from torchmatrix.corpus.search.messages import Messages
from torchmatrix.corpus.search.query import (
    Pasted,
    Span,
    complaint_in,
    has,
    pasted_in,
    says,
    span_in,
    without_releases,
)
from torchmatrix.corpus.search.words import word_scores

_KINDS = {"silent": ("silent",), "breaks": ("breaks", "removed")}


@dataclass(frozen=True)
class Hit:
    """One case that matches a search, with its score."""

    entry: Entry
    score: int
    cause: str | None  # of what was asked about
    wording: Wording | None = None  # the error or warning that matched best
    likeness: int = 0  # of that message


@dataclass(frozen=True)
class Section:
    """One part of an answer."""

    heading: str
    hits: list[Hit] = field(default_factory=list)
    note: str = ""


def hits_of(sections: list[Section]) -> list[Hit]:
    """Each case once, where it first comes."""
    hits: dict[str, Hit] = {}
    for hit in (hit for section in sections for hit in section.hits):
        hits.setdefault(hit.entry.id, hit)
    return list(hits.values())


@dataclass
class Searcher:
    """Answers any number of searches in the same cases."""

    index: Index

    @functools.cached_property
    def _messages(self) -> Messages:
        return Messages(self.index.texts)

    def answer(self, text: str) -> list[Section]:
        in_torch = has("frame", text)
        if pasted := pasted_in(text):
            return self._to_messages(pasted, in_torch)
        is_long = len(words_of(text[:10_000])) > RULES["mostWords"]
        if _rewritten(text) or has("traceback", text) or _is_pythons(text):
            return self._to_messages([Pasted("", text)], in_torch)
        if is_long:
            hits = _best(self._hits(self._by_message(Pasted("", text), in_torch), {}))
            complaint = None if hits else complaint_in(text[:10_000])
            if complaint and says("upgrade", text[:10_000]):
                return [self._common(complaint)]
            return [Section("", hits, "" if hits else PHRASES["words"])]
        return self._to_words(text)

    def _to_messages(self, pasted: list[Pasted], in_torch: bool) -> list[Section]:
        answered = [(one, self._of_message(one, in_torch)) for one in pasted]
        if len(answered) == 1:
            return [replace(_section_about(*answered[0]), heading="")]
        spare = max(0, RULES["mostMessages"] - 1 - sum(bool(hits) for _, hits in answered[1:]))
        unknown = [place for place, (_, hits) in enumerate(answered) if place and not hits]
        left_out = set(unknown[spare:])
        sections = [
            _section_about(*pair) for place, pair in enumerate(answered) if place not in left_out
        ]
        rest = [Section("", note=PHRASES["rest"].format(number=len(left_out)))]
        return sections + (rest if left_out else [])

    def _of_message(self, pasted: Pasted, in_torch: bool) -> list[Hit]:
        """An error that no case gives is never answered with one that shares a word."""
        words = _rewritten(pasted.text)
        by_words = self._by_words(words, 100) if words else {}
        return _best(self._hits(self._by_message(pasted, in_torch), by_words))

    def _to_words(self, typed: str) -> list[Section]:
        span, text = span_in(typed, self.index.releases), without_releases(typed)
        complaint = complaint_in(f"{text} upgrade" if span else text)
        vague = {"", *FILLER, *(word for group in VAGUE.values() for word in group)}
        own = [word for word in map(plain, words_of(text)) if word not in vague]
        is_vague = len(own) <= RULES["mostUnknown"] and self.index.words.stems.keys().isdisjoint(
            own
        )
        if span and not own and not (complaint and says("subject", text)):
            leads = [self._of_lead(lead) for lead in self.index.leads if self._is_in(lead, span)]
            return [_changes_in(span, leads)]
        if complaint and is_vague:
            return self._common_in(complaint, span)
        is_message = len(words_of(typed)) >= RULES["shortestMessage"]
        alike = self._by_message(Pasted("", typed), in_torch=False) if is_message else {}
        hits = self._hits(alike, self._by_words(text, RULES["leastShare"]))
        sections = _by_release(hits, span)
        if not (complaint and (span or says("upgrade", text))):
            return sections
        if not any(section.hits for section in sections):
            return self._common_in(complaint, span)
        is_weak = max(hit.score for hit in hits) < RULES["telling"]
        if is_weak:
            return [self._common(complaint), Section(PHRASES["byWords"], _best(hits))]
        return [*sections, Section("", note=PHRASES["check"])]

    def _common(self, kind: str, span: Span | None = None) -> Section:
        leads = (lead for lead in self.index.leads if lead.is_pressing)
        hits = [
            self._of_lead(lead)
            for lead in leads
            if self.index.entries[lead.entry].steps[lead.step].kind in _KINDS[kind]
            and (span is None or self._is_in(lead, span))
        ]
        heading = f"{PHRASES[kind]} {span.name}" if span else PHRASES[kind]
        return Section(heading, hits, PHRASES["check"])

    def _common_in(self, kind: str, span: Span | None) -> list[Section]:
        """Whoever names one release may come from any earlier one, so all of them follow."""
        named = self._common(kind, span)
        if span is None or not named.hits:
            return [self._common(kind)]
        others = [hit for hit in self._common(kind).hits if hit not in named.hits]
        return [named, Section(PHRASES["others"], others)] if others else [named]

    def _of_lead(self, lead: Lead) -> Hit:
        entry = self.index.entries[lead.entry]
        return Hit(entry, 0, entry.steps[lead.step].cause)

    def _is_in(self, lead: Lead, span: Span) -> bool:
        step = self.index.entries[lead.entry].steps[lead.step]
        return any(release in span.releases for release in step.releases)

    def _hits(self, alike: dict[int, Hit], by_words: Scores) -> list[Hit]:
        hits = []
        for place in sorted(alike.keys() | by_words.keys()):
            entry = self.index.entries[place]
            hit = alike.get(place) or Hit(entry, 0, entry.cause)
            hits.append(replace(hit, score=hit.score + by_words.get(place, 0)))
        return hits

    def _by_message(self, pasted: Pasted, in_torch: bool) -> dict[int, Hit]:
        """What Python says of any program counts only if the traceback goes through torch."""
        if has("anyones", pasted.text) and not in_torch:
            return {}
        scores = self._messages.scores(pasted.text)
        if max(scores.values(), default=0) < RULES["least"]:
            return {}
        least = max(RULES["least"], max(scores.values()) - RULES["margin"])

        def likeness(wording: Wording) -> int:
            is_other_sort = bool(pasted.type) and wording.raised == pasted.is_warning
            return scores[wording.text] - RULES["otherSort"] * is_other_sort

        nodes, found = _nodes_in([pasted.text]), {}
        for place, entry in enumerate(self.index.entries):
            if alike := [w for w in entry.wordings if scores.get(w.text, 0) >= least]:
                best = max(alike, key=likeness)
                shared = nodes and nodes & _nodes_in([self.index.texts[w.text] for w in alike])
                score = likeness(best) + _for_nodes(entry, shared)
                found[place] = Hit(entry, score, best.cause, best, score)
        return found

    def _by_words(self, text: str, least_share: int) -> Scores:
        scores = word_scores(self.index.words, text, least_share)
        entries = self.index.entries
        return {place: score * entries[place].lift // 100 for place, score in scores.items()}


def _is_pythons(text: str) -> bool:
    return has("pythons", text) and has("name", text)


def _rewritten(text: str) -> str | None:
    return next((words for pattern, words in REWRITES if re.search(pattern, text)), None)


def _section_about(pasted: Pasted, hits: list[Hit]) -> Section:
    said, most = pasted.text.strip().partition("\n")[0].strip(), RULES["longestHeading"]
    heading = f"{pasted.type}: {said[:most]}{'...' if said[most:] else ''}"
    return Section(
        heading, hits, "" if hits else PHRASES["warning" if pasted.is_warning else "error"]
    )


def _by_release(hits: list[Hit], span: Span | None) -> list[Section]:
    best = _best(hits)
    if span is None or not best:
        return [Section("", best, "" if best else PHRASES["words"])]
    inside = _best(_in_span(hits, span))
    told = {hit.entry.id for hit in inside}
    others = [hit for hit in best if hit.entry.id not in told]
    return [_changes_in(span, inside), *([Section(PHRASES["others"], others)] if others else [])]


def _changes_in(span: Span, hits: list[Hit]) -> Section:
    note = "" if hits else PHRASES["unchanged" if span.releases else "unmeasured"]
    return Section(f"{PHRASES['changes']} {span.name}", hits, note)


def _in_span(hits: list[Hit], span: Span) -> list[Hit]:
    """Those that change there, each with the cause of that change."""
    inside = []
    for hit in hits:
        steps = [s for s in hit.entry.steps if any(r in span.releases for r in s.releases)]
        inside += [replace(hit, cause=step.cause) for step in steps[:1]]
    return inside


def _best(hits: list[Hit]) -> list[Hit]:
    """In order, without the weak ones. Of those that give a message, one with advice leads."""
    best = min(100, max((hit.score for hit in hits), default=0))
    least = max(RULES["leastByWords"], best * RULES["wordMargin"] // 100)
    hits = sorted((hit for hit in hits if hit.score >= least), key=_order)
    if hits and hits[0].wording:
        alike = (hit for hit in hits if hit.likeness >= hits[0].likeness)
        first = next((hit for hit in alike if hit.entry.has_way_out), hits[0])
        return [first, *(hit for hit in hits if hit is not first)]
    return hits


def _for_nodes(entry: Entry, shared: set[str]) -> int:
    """An error that names `ReluBackward0` suits a case that names it too, and one about ReLU."""
    is_subject = any(node.lower() in entry.id.split("-") for node in shared)
    return RULES["node"] * (bool(shared) + is_subject)


def _nodes_in(texts: list[str]) -> set[str]:
    return {node for text in texts for node in re.findall(PATTERNS["node"], text, re.ASCII)}


def _order(hit: Hit) -> tuple[int, bool, int]:
    """The likeliest to be the user's situation needs no library, and is so on the most releases."""
    return -hit.score, hit.entry.library, -len(hit.wording.versions if hit.wording else ())
