"""The comments that accept a finding, read as tokens: text in a string is no comment."""

import contextlib
import difflib
import functools
import io
import re
import tokenize
from typing import NamedTuple

from torchmatrix.source.text import cells_of, lines_of, path_and_cell
from torchmatrix.source.trees import without_magics

_ADDRESSED = re.compile(r"(?i)#\s*torchmatrix(?P<colon>\s*:)?[\s_-]*(?P<verb>[a-z]*)(?P<rest>.*)")
# A reason may follow the brackets. Without them it needs a `#`, or a mistyped id would accept all.
_WELL_FORMED = re.compile(
    r"#\s*torchmatrix:\s*accept(?:\[[\s,]*(?P<ids>[\w.-][\w.,\s-]*)\](?!\s*,?\s*\[).*|\s*(?:#.*)?)"
)
_VERBS = ("accept", "ignore", "noqa", "disable", "allow", "skip")


class Acceptance(NamedTuple):
    """A comment that is meant to accept findings."""

    line: int
    text: str
    is_well_formed: bool
    ids: tuple[str, ...]  # none stands for all. Of a malformed comment, the words that may be ids


@functools.cache
def acceptances_in(file: str) -> list[Acceptance]:
    """Those of a file or a cell."""
    found = []
    for line, comment in _comments("\n".join(lines_of(file)), is_cell=bool(path_and_cell(file)[1])):
        if not (meant := _ADDRESSED.search(comment)):
            continue
        if formed := _WELL_FORMED.fullmatch(meant[0]):
            ids = (formed["ids"] or "").replace(",", " ").split()
            found.append(Acceptance(line, meant[0], True, tuple(ids)))
        elif _is_an_attempt(meant):
            words = re.findall(r"[\w.-]+", meant["rest"])
            found.append(Acceptance(line, meant[0], False, tuple(words)))
    return found


def parts_of(file: str) -> list[str]:
    """The cells of a notebook, or else the file itself."""
    path = path_and_cell(file)[0]
    if path.suffix != ".ipynb":
        return [str(path)]
    return [f"{path}:cell {number}" for number in cells_of(path)]


def _is_an_attempt(meant: re.Match[str]) -> bool:
    """As against prose that starts with our name."""
    has_verb = bool(difflib.get_close_matches(meant["verb"].lower(), _VERBS, cutoff=0.75))
    rest = meant["rest"].strip()
    if meant["colon"]:
        return has_verb or rest.startswith("[")
    return has_verb and (not rest or rest.startswith("["))


def _comments(text: str, *, is_cell: bool) -> list[tuple[int, str]]:
    if "torchmatrix" not in text.lower():
        return []
    comments = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        code = io.StringIO(without_magics(text) if is_cell else text)
        for token in tokenize.generate_tokens(code.readline):
            if token.type == tokenize.COMMENT:
                comments.append((token.start[0], token.string))
    return comments
