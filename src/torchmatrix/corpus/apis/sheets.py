"""The file that holds the rows of some releases.

It is text, sorted by key, so a row is found by bisection with nothing to unpack, and a new release
changes only the lines of what it changed. The first line names the releases. Each other line is a
key and then, separated by tabs, pairs of a release and the row from that release on. An empty row
means that there is none.
"""

import json
import mmap
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchmatrix.probe.apis.rows import Row

Listing = Mapping[str, str]  # the encoded rows of one release, by their keys
Runs = list[tuple[int, str]]


class Sheet:
    """One file, which is read only where it is asked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # For each release, the build and the version of the probe that listed it.
        self.origins: dict[str, str] = json.loads(self._text.readline())
        self._start = self._text.tell()
        self._places = {release: place for place, release in enumerate(self.origins)}
        self._runs: dict[str, Runs] = {}

    def row(self, key: str, release: str) -> Row | None:
        if key not in self._runs:
            self._runs[key] = next((runs for _, runs in self.lines(f"{key}\t")), [])
        text = self._text_on(self._runs[key], release)
        return Row.decoded(text) if text else None

    def listing(self, release: str, prefix: str = "") -> dict[str, str]:
        texts = ((key, self._text_on(runs, release)) for key, runs in self.lines(prefix))
        return {key: text for key, text in texts if text}

    def differences(
        self, release: str, others: Sequence[str]
    ) -> Iterator[tuple[str, str, set[str]]]:
        """Every key, its row on `release`, and the rows of the others that are not the same."""
        places = sorted(self._places[one] for one in others)
        for key, runs in self.lines():
            own, texts = self._text_on(runs, release), set()
            ends = [*(first for first, _ in runs), len(self._places)]
            for (first, text), end in zip([(0, ""), *runs], ends, strict=True):
                if text != own and bisect_left(places, first) < bisect_left(places, end):
                    texts.add(text)
            yield key, own, texts

    def classes(self, name: str = "") -> list[str]:
        """The scopes of torch's classes that are called so, or of all."""
        scopes, wanted = [], f"{f'.{name}' if name else ''}:\t".encode()
        end = self._text.find(wanted, self._start)
        while end >= 0:
            scope = self._text[self._text.rfind(b"\n", 0, end) + 1 : end + len(wanted) - 2].decode()
            if scope.startswith("torch.") and b'\t"class"' in self._line_from(end):
                scopes.append(scope)
            end = self._text.find(wanted, end + 1)
        return scopes

    def _line_from(self, start: int) -> bytes:
        return self._text[start : self._text.find(b"\n", start)]

    def lines(self, prefix: str = "") -> Iterator[tuple[str, Runs]]:
        wanted = prefix.encode(errors="replace")
        start = self._first_from(wanted)
        while start < len(self._text) and self._text[start : start + len(wanted)] == wanted:
            end = self._text.find(b"\n", start) + 1 or len(self._text)
            key, *fields = self._text[start:end].decode().rstrip("\r\n").split("\t")
            pairs = zip(fields[::2], fields[1::2], strict=True)
            yield key, [(self._places[release], text) for release, text in pairs]
            start = end

    def _first_from(self, wanted: bytes) -> int:
        low, high = self._start, len(self._text)
        while low < high:
            start = self._text.rfind(b"\n", 0, (low + high) // 2) + 1
            if self._text[start : start + len(wanted)] < wanted:
                low = self._text.find(b"\n", start) + 1 or high
            else:
                high = start
        return low

    def _text_on(self, runs: Runs, release: str) -> str:
        place = self._places[release]
        return next((text for first, text in reversed(runs) if first <= place), "")


def sheet_text(origins: Mapping[str, str], listings: Iterator[Listing]) -> str:
    """Both are in the order of the releases. Only two listings are in memory at a time."""
    lines: dict[str, list[str]] = {}
    before: Listing = {}
    for release, listing in zip(origins, listings, strict=True):
        for key in {*before, *listing}:
            if before.get(key) != listing.get(key):
                lines.setdefault(key, [key]).extend([release, listing.get(key, "")])
        before = listing
    return "\n".join([json.dumps(origins), *sorted(map("\t".join, lines.values())), ""])
