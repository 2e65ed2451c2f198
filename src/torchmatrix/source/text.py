"""The user's code at a place, such as `train.py:15` or `train.ipynb:cell 3:2`."""

import functools
import importlib.util
import re
from pathlib import Path

from torchmatrix.errors import BadRequest
from torchmatrix.source.drafts import content_of
from torchmatrix.source.notebooks import code_cells

_FILE = re.compile(r"(?P<path>.*?)(?::cell (?P<cell>\d+))?", re.DOTALL)


def source_at(place: str | None) -> str:
    """The line, without its indentation. Empty if it cannot be read."""
    lines, number = source_around(place or "")
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def source_around(place: str) -> tuple[list[str], int]:
    """The lines of the file or cell, and the place's number among them, from 1."""
    file, _, number = place.rpartition(":")
    return (lines_of(file), int(number)) if file and number.isdecimal() else ([], 0)


def lines_of(file: str) -> list[str]:
    """Those of a file or a cell, without their ends. There are none if it cannot be read."""
    path, cell = path_and_cell(file)
    if cell:
        source = cells_of(path).get(cell, "")
        return source.removesuffix("\n").split("\n") if source else []
    return _lines_of_file(path)


def python_text(path: Path) -> str:
    """Decoded as Python decodes it, by its byte order mark or its coding line."""
    try:
        if not path.is_file():  # reading a pipe would never end
            raise BadRequest("it is not a file, or is a link to none")
        content = content_of(path)
        if b"\0" in content:
            raise BadRequest("it has NUL bytes, so it is binary data or UTF-16; save it as UTF-8")
        return importlib.util.decode_source(content)
    except OSError as error:
        raise BadRequest(f"it cannot be read: {error.strerror}") from None
    except (SyntaxError, ValueError, LookupError):
        raise BadRequest("it is not in UTF-8, nor in a coding that it names") from None


@functools.lru_cache(maxsize=32)
def _lines_of_file(path: Path) -> list[str]:
    try:
        text = python_text(path)
    except BadRequest:
        return []
    return text.removesuffix("\n").split("\n") if text else []


def forget_texts() -> None:
    """For when files have changed."""
    _lines_of_file.cache_clear()
    cells_of.cache_clear()


def path_and_cell(file: str) -> tuple[Path, int]:
    found = _FILE.fullmatch(file)
    assert found
    return Path(found["path"]).absolute(), int(found["cell"] or 0)


@functools.lru_cache(maxsize=32)
def cells_of(notebook: Path) -> dict[int, str]:
    try:
        return dict(enumerate(code_cells(notebook), start=1))
    except BadRequest:
        return {}
