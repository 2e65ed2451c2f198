"""Give a file the same name in every run, though its own has a time stamp or an id."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

Item = TypeVar("Item")

_DATE = r"(?:20\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[01]\d[-_][0-3]\d[-_]20\d\d|[A-Z][a-z]{2}[0-3]\d(?=_))"
_STAMP_OR_ID = re.compile(
    rf"(?<![\d.]){_DATE}(?:[-_/T ]{{0,2}}[0-2]\d[-_:.h]?[0-5]\d(?:[-_:.m]?[0-5]\d)?)?(?!\d)"
    r"|(?<![\d.])[0-2]\d([-_:])[0-5]\d\1[0-5]\d(?!\d)|(?<![\d.])1\d{9,18}(?:\.\d+)?"
    r"|(?<=\bversion_)\d+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16,}\b"
)


class FileNames:
    """Learns from the names that two runs on one build wrote, each in the order of writing."""

    def __init__(self, pairs: Sequence[tuple[Collection[str], Collection[str]]]) -> None:
        self.stray: list[str] = []  # one run wrote these, and the next nothing like them
        self._steady: set[str] = set()
        self._patterns: dict[str, None] = {}
        for pair in pairs:
            first, second = (list(map(_without_stamps, names)) for names in pair)
            self._steady |= set(first) & set(second)
            ours, theirs = ([n for n in own if n not in self._steady] for own in (first, second))
            for name in ours:
                other = next((n for n in theirs if _form(n) == _form(name)), None)
                if other:
                    theirs.remove(other)
                    self._patterns[_pattern(name, other)] = None
                else:
                    self.stray.append(name)
            self.stray += theirs

    def renamed(self, files: Mapping[str, Item]) -> dict[str, Item]:
        """Files that then have one name are numbered."""
        found: dict[str, Item] = {}
        counts: dict[str, int] = {}
        for own, file in files.items():
            if name := self._common(_without_stamps(own)):
                counts[name] = counts.get(name, 0) + 1
                found[name if counts[name] == 1 else f"{name} ({counts[name]})"] = file
        return found

    def _common(self, name: str) -> str | None:
        if name in self._steady:
            return name
        fitting = (p for p in self._patterns if _form(p) == _form(name) and _pattern(p, name) == p)
        return next(fitting, None if self.stray else name)


def _without_stamps(name: str) -> str:
    return _STAMP_OR_ID.sub("*", name)


def _form(name: str) -> tuple[int, str]:
    suffix = PurePosixPath(name).suffix
    return name.count("/"), suffix if suffix[1:].isalpha() else ""


def _pattern(one: str, other: str) -> str:
    """`runs/a1/loss.csv` and `runs/b2/loss.csv` give `runs/*/loss.csv`."""
    *folders, file = (
        a if a == b else "*" for a, b in zip(one.split("/"), other.split("/"), strict=True)
    )
    return "/".join([*folders, f"*{_form(one)[1]}" if file == "*" else file])
