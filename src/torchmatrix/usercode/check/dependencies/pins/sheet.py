"""The text of one file, and the way from a place in it to a pin."""

import bisect
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchmatrix.environments import frozen
from torchmatrix.files import read_text
from torchmatrix.text import plain_text
from torchmatrix.usercode.check.dependencies.pins.pin import Pin, Pins, Style, is_version, shown

_NAME = re.compile(r"\s*[\w.-]+(\s*\[[^\]]*\])?")
_LABEL = re.compile(r"\+([\w.-]+)")
_WHEEL = re.compile(r"(?:^|[/\\])([\w.]+)-(\d[\w.!+]*)-[^/\\]+\.whl(?:[#?]|$)")


class Sheet:
    """One file that is being read into `found`."""

    def __init__(self, file: Path, found: Pins, text: str | None = None) -> None:
        self.file, self.found = file, found
        self.text = plain_text(read_text(file), "it") if text is None else text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def offset(self, line: int, column: int = 0) -> int:
        return self._line_starts[line - 1] + column

    def add(
        self, name: str, specifier: str, start: int, end: int, style: Style, **more: Any
    ) -> None:
        line, label = self._line_at(start), _LABEL.search(specifier)
        span = (start - self.offset(line), end - self.offset(line))
        plain = str(SpecifierSet(_LABEL.sub("", specifier)))
        name = canonicalize_name(name)
        self.found.pins.append(
            Pin(name, plain, self.file, line, span, style, label[1] if label else None, **more)
        )

    def add_requirement(self, text: str, start: int, **more: Any) -> None:
        """`text` stands at `start`. A folder, or an address that names no package, is left out."""
        start, text = start + len(text) - len(text.lstrip()), text.strip()
        address = re.split(r"\s*;\s|\s+;", text)[0]
        wheel = _WHEEL.search(unquote(address))
        if wheel and is_version(wheel[2]):
            begin = re.match(r"([\w.\[\], -]+@\s*)?", address)
            assert begin
            span = (start + begin.end(), start + len(address))
            is_own = "//download.pytorch.org/" not in address
            marker = text[len(address) :].strip("; ") or None
            self.add(
                wheel[1], f"=={wheel[2]}", *span, Style.ADDRESS, marker=marker, is_direct=is_own
            )
            return
        is_address = re.match(r"[a-z+]+://|git\+git@|[.~/$]|[^@;]*[/\\]", text)
        try:
            # pip takes a local label after any operator, and the standard only after `==`.
            wanted = Requirement(frozen.with_name(text) if is_address else _lenient(text))
        except InvalidRequirement:
            if not is_address:
                self.complain(start, "it is not a requirement")
            return
        more["marker"] = str(wanted.marker) if wanted.marker else None
        if wanted.url:
            more["is_direct"] = not frozen.may_be_on_the_index(wanted.url)
            self.add(wanted.name, "", start, start + len(address), Style.ADDRESS, **more)
        elif name := _NAME.match(text):
            limits = text[name.end() :].partition(";")[0]
            begin_at = (
                start + name.end() + (len(limits) - len(limits.lstrip())) * bool(limits.strip())
            )
            span = (begin_at, begin_at + len(limits.strip()))
            self.add(wanted.name, str(wanted.specifier), *span, Style.STANDARD, **more)

    def complain(self, at: int, why: str) -> None:
        self.found.unread.append(f"{shown(self.file)}:{self._line_at(at)}: {why}")

    def _line_at(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)


def _lenient(text: str) -> str:
    return re.sub(r"([<>~]=?\s*[\d.]+)\+[\w.]+", r"\1", text)
