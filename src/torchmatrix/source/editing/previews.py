"""What some rewrites do, in a few words with the new code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmatrix.source.editing.documents import Document
from torchmatrix.source.editing.imports import aliases_in
from torchmatrix.source.editing.rewrites import Rewrite
from torchmatrix.source.editing.splices import spliced
from torchmatrix.source.names import bound_name
from torchmatrix.text import at_most

_MOST_STEPS = 3


def preview(document: Document, rewrites: Sequence[Rewrite]) -> str:
    joined = _by_line(document, rewrites)
    steps = dict.fromkeys(step for rewrite in joined for step in _steps(document, rewrite))
    return ", ".join(at_most(list(steps), _MOST_STEPS))


def _by_line(document: Document, rewrites: Sequence[Rewrite]) -> list[Rewrite]:
    """Those that start on one line become one, so that the line is shown as it will be."""
    joined: dict[object, Rewrite] = {}
    for one in rewrites:
        starts = (document.parts[one.part].line_start(splice.start) for splice in one.splices)
        key = one.part, min(starts, default=None)
        if (first := joined.setdefault(key, one)) is not one and first.goes_with(one):
            splices = tuple(dict.fromkeys([*first.splices, *one.splices]))
            joined[key] = replace(first, splices=splices, aliases=first.aliases + one.aliases)
    return list(joined.values())


def _steps(document: Document, rewrite: Rewrite) -> Iterator[str]:
    for index, statement in rewrite.aliases:
        alias = aliases_in(document.root)[index]
        name = alias.name if "." in alias.name else bound_name(alias)
        yield f"write `{statement}`" if statement else f"drop the import of `{name}`"
    if rewrite.splices:
        part = document.parts[rewrite.part]
        start = part.line_start(min(splice.start for splice in rewrite.splices))
        end = part.next_line(max(splice.end for splice in rewrite.splices) - 1)
        old = _lines(part.bare[start:end])
        new = _lines(spliced(part.bare, rewrite.splices, start, end))
        if added := [line for line in new if line not in old and not line.startswith("#")]:
            yield f"write `{' '.join(added)}`"
        else:
            yield f"delete `{' '.join(line for line in old if line not in new)}`"


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
