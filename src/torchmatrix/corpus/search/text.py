"""The answer to a search, in the terminal and as JSON."""

from collections.abc import Iterator

from torchmatrix.corpus.search.index import Index
from torchmatrix.corpus.search.ranking import Hit, Section, hits_of
from torchmatrix.display.data import Json
from torchmatrix.display.terminal import line
from torchmatrix.text import count

_MOST_HITS, _LEAST_IN_A_SECTION = 10, 2


def search_lines(sections: list[Section], *, everything: bool) -> Iterator[str]:
    answered = sum(bool(section.hits) for section in sections)
    most = None if everything else max(_LEAST_IN_A_SECTION, _MOST_HITS // max(1, answered))
    for section in sections:
        if section.heading:
            yield line(f"== {section.heading}", style="heading")
        if section.note:
            yield line(section.note)
        if section.heading or (section.note and answered):
            yield line()
        for hit in section.hits[:most]:
            yield from _hit_lines(hit)
    if answered:
        more = "; --all lists them" if any(s.hits[:most] != s.hits for s in sections) else ""
        found = count(len(hits_of(sections)), "case")
        yield line(f"{found} found{more}. `torchmatrix show CASE` prints one.")


def _hit_lines(hit: Hit) -> Iterator[str]:
    entry, wording = hit.entry, hit.wording
    changes = "; ".join(f"{step.label} ({step.kind})" for step in entry.steps)
    texts = [
        entry.title,
        wording and f"{wording.where}, in this or other words: {wording.gist}",
        changes and f"Changes: {changes}",
        hit.cause and f"Cause: {hit.cause}",
        *entry.advice,
    ]
    yield line(entry.id, style="heading")
    yield from (line(text, indent=2) for text in texts if text)
    yield line()


def search_data(index: Index, sections: list[Section]) -> Json:
    return {
        "hits": [_hit_data(index, hit) for hit in hits_of(sections)],
        "sections": [
            {
                "heading": section.heading or None,
                "note": section.note or None,
                "cases": [hit.entry.id for hit in section.hits],
            }
            for section in sections
        ],
    }


def _hit_data(index: Index, hit: Hit) -> Json:
    said = hit.wording
    return {
        "case": hit.entry.id,
        "title": hit.entry.title,
        "message": said
        and {"type": said.type, "text": index.texts[said.text], "versions": said.versions},
        "changes": [step.data for step in hit.entry.steps],
        "cause": hit.cause,
    }
