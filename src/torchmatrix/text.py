"""Sizes, counts and foreign text, as people read and write them."""

import re
from collections.abc import Sequence

import webencodings

from torchmatrix.errors import BadRequest
from torchmatrix.masking import masked

GB = 10**9
CODE_SPAN = re.compile(r"`([^`]+)`")
_UNITS = {"": GB, "k": 10**3, "m": 10**6, "g": GB, "t": 10**12}
_BINARY_UNITS = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def parse_size(text: str) -> int:
    """The bytes in `12GB`, `500 MiB`, or a bare number of gigabytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?b?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise BadRequest(f"{text!r} is not a size; write it like 12GB")
    return int(float(match[1]) * (_BINARY_UNITS if match[3] else _UNITS)[match[2] or ""])


def format_size(size: float) -> str:
    if size < 10**6:
        return f"{size / 10**3:.0f} kB"
    return f"{size / GB:.1f} GB" if size >= GB else f"{size / 10**6:.0f} MB"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def printable(text: str) -> str:
    """Foreign text as it may be shown: with no credentials, and no control characters."""
    return without_controls(masked(text))


def without_controls(text: str) -> str:
    """Spell out control characters, so that foreign text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def at_most(texts: Sequence[str], most: int, hint: str = "") -> list[str]:
    """The first `most` texts, and then how many more there are."""
    more = len(texts) - most
    return [*texts[:most], f"and {more} more{hint}"] if more > 0 else list(texts)


def decode(content: bytes) -> str:
    """Read bytes as UTF-8, or as a byte order mark says: Windows editors and shells write one."""
    return str(webencodings.decode(content, "utf-8", errors="backslashreplace")[0])


def plain_text(text: str, where: object) -> str:
    """`text`, unless it shows that its bytes were not what `decode` reads."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadRequest(
            f"{where} has a NUL byte on line {line}, so it is binary data, UTF-32, or UTF-16 "
            "with no byte order mark; save it as UTF-8 text"
        )
    return text
