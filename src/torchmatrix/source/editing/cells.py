"""Replace the source of a notebook's cells in its JSON, so that its layout and outputs stay."""

import json
import re
from collections.abc import Iterator, Sequence

_DECODER = json.JSONDecoder()
_FILLER = re.compile(r"[\s,:]*")


class NotebookText:
    """Raises ValueError, LookupError or TypeError for what is no notebook of format 4."""

    def __init__(self, text: str) -> None:
        self._text = text
        if "cells" not in json.loads(text):
            raise ValueError("it has an old format, which Jupyter updates when it saves")
        cells = self._members(text.index("{"))["cells"]
        members = (self._members(start) for start, _ in self._values(cells[0]))
        self._spans = [one["source"] for one in members if self._at(one["cell_type"]) == "code"]
        self.sources = [self._at(span) for span in self._spans]

    def with_sources(self, sources: Sequence[str]) -> str:
        pieces, done = [], 0
        for (start, end), old, new in zip(self._spans, self.sources, sources, strict=True):
            if new != old:
                pieces += [self._text[done:start], self._literal(start, end, new)]
                done = end
        return "".join([*pieces, self._text[done:]])

    def _literal(self, start: int, end: int, source: str) -> str:
        text, is_ascii = self._text, self._text[start:end].isascii()
        if text[start] != "[":
            return json.dumps(source, ensure_ascii=is_ascii)
        spans = list(self._values(start))
        written = {self._at(span): text[slice(*span)] for span in spans}
        opening, closing = text[start : spans[0][0]], text[spans[-1][1] : end]
        separator = text[spans[0][1] : spans[1][0]] if spans[1:] else f",{opening[1:] or ' '}"
        lines = re.findall(r"[^\n]*\n|[^\n]+", source)
        literals = (written.get(line) or json.dumps(line, ensure_ascii=is_ascii) for line in lines)
        return opening + separator.join(literals) + closing

    def _at(self, span: tuple[int, int]) -> str:
        return "".join(json.loads(self._text[slice(*span)]))

    def _members(self, start: int) -> dict[str, tuple[int, int]]:
        spans = list(self._values(start))
        return dict(zip(map(self._at, spans[::2]), spans[1::2], strict=True))

    def _values(self, start: int) -> Iterator[tuple[int, int]]:
        """The spans of an array's items, or of an object's keys and values in turn."""
        position = start + 1
        while filler := _FILLER.match(self._text, position):
            if self._text[filler.end()] in "]}":
                return
            _, position = _DECODER.raw_decode(self._text, filler.end())
            yield filler.end(), position
