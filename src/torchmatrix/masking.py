"""Keep the user's credentials out of what is printed and written.

Runs are compared as they are, and text is masked on its way out: in `printable`, in `to_json` and
in a page's template, and before anything shortens it. Until `start_masking` is called nothing is
masked, so the commands that run none of the user's code pay nothing.
"""

import json
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

MASK = "[masked]"

Span = tuple[int, int]

_SHORTEST_PIECE = 8
# What stands where a secret was cut before it reached us, as by pytest, or taken for noise.
_CUTS = ("...", " [...] ", "\n[many bytes left out]\n", "<", ">")
_CUTS_REVERSED = tuple(cut[::-1] for cut in _CUTS)

_find: Callable[[str], Iterable[Span]] | None = None
_known: set[str] = set()


def start_masking(secrets: Iterable[str] = ()) -> None:
    """Mask what looks like a credential from now on, and these values wherever they stand."""
    from torchmatrix.credentials import credentials_in  # its patterns take 10 ms to compile

    global _find
    _find = credentials_in
    _known.update(form for secret in secrets for form in _forms_of(secret) if _is_distinct(form))


def stop_masking() -> None:
    global _find
    _find = None
    _known.clear()


def masked(text: str) -> str:
    """It has as many lines as `text`."""
    if _find is None:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted([*_find(text), *_known_in(text)]):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def masked_data(data: Any) -> Any:
    """Lists and dicts with each text masked. The names of fields are ours, and stay."""
    if _find is None:
        return data
    if isinstance(data, dict):
        return {name: masked_data(value) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(masked_data, data))
    return masked(data) if isinstance(data, str) else data


def same_but_for_secrets(earlier: str, now: str) -> bool:
    """Whether a baseline's text is today's. Both are masked, as far as their secrets are known.

    An old baseline may hold a token that has been replaced since, and that nothing marks as one.
    So a mask in today's text stands for any one word.
    """
    if earlier == now or MASK not in now:
        return earlier == now
    old, new = earlier.split(), now.split()
    return len(old) == len(new) and all(map(_fits, old, new))


def _fits(word: str, pattern: str) -> bool:
    first, *rest = pattern.split(MASK)
    if not rest:
        return word == pattern
    # Each part is taken at its first place, which needs no backtracking.
    at = len(first)
    for part in rest[:-1]:
        if (at := word.find(part, at + 1)) < 0:
            return False
        at += len(part)
    return word.startswith(first) and word[at + 1 :].endswith(rest[-1]) and len(word) > at


def _forms_of(secret: str) -> Iterator[str]:
    """As Python, JSON, the shell and an address write it."""
    for line in filter(None, map(str.strip, secret.splitlines())):
        if not line.startswith("-----"):
            yield from (line, repr(line)[1:-1], json.dumps(line)[1:-1])
            yield from (line.replace("'", "'\"'\"'"), " ".join(line.split()))
            yield urllib.parse.quote(line, safe="", errors="replace")
            yield from urllib.parse.unquote(line).splitlines()


def _is_distinct(secret: str) -> bool:
    """To mask the password `test` or `1234` everywhere would spoil results, and give it away."""
    is_plain = secret.isalpha() or re.fullmatch(r"[\d.]+", secret)
    return len(secret) >= (8 if is_plain else 6) and secret not in MASK


def _known_in(text: str) -> Iterator[Span]:
    for secret in _known:
        yield from _starts_of(secret, text, _CUTS)
        if secret[-_SHORTEST_PIECE:] in text:
            ends = _starts_of(secret[::-1], text[::-1], _CUTS_REVERSED)
            yield from ((len(text) - end, len(text) - start) for start, end in ends)


def _starts_of(secret: str, text: str, cuts: tuple[str, ...]) -> Iterator[Span]:
    """Where the secret stands whole, or its start stands before a cut."""
    end = 0
    while (start := text.find(secret[:_SHORTEST_PIECE], end)) >= 0:
        length = len(os.path.commonprefix([secret, text[start : start + len(secret)]]))  # noqa: RUF071
        end = start + length
        is_in_a_number = secret.isdigit() and re.search(
            r"[\d.]", text[start - 1 : start] + text[end : end + 1].strip(".")
        )
        is_cut = text.startswith(cuts, end) or (end == len(text) and not text[start:].isalpha())
        if not is_in_a_number and (length == len(secret) or is_cut):
            yield start, end
        else:
            end = start + 1
