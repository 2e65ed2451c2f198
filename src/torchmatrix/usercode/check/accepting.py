"""Refuse a comment that looks as if it accepted a finding, and does not."""

import difflib
import os
from collections.abc import Collection, Iterable

from torchmatrix.corpus.apis.table import api_table
from torchmatrix.errors import BadRequest
from torchmatrix.source.comments import Acceptance, acceptances_in, parts_of
from torchmatrix.text import at_most

_MOST_LISTED = 10


def check_comments(files: Iterable[str], ids: Collection[str]) -> None:
    parts = dict.fromkeys(part for file in files for part in parts_of(file))
    faults = [
        f"{part.removeprefix(os.getcwd() + os.sep)}:{comment.line}: {fault}"  # noqa: PTH109
        for part in parts
        for comment in acceptances_in(part)
        if (fault := _fault_of(comment, ids))
    ]
    if faults:
        raise BadRequest("\n".join(at_most(faults, _MOST_LISTED)))


def _is_api(name: str) -> bool:
    """An instance's attribute is named as if its class had it."""
    table, (owner, _, member) = api_table(), name.rpartition(".")
    spellings = (name, f"{owner}().{member}")
    return any(table.has(one, release) for release in table.releases for one in spellings)


def _fault_of(comment: Acceptance, ids: Collection[str]) -> str | None:
    if not comment.is_well_formed:
        meant = [near for word in comment.ids for near in difflib.get_close_matches(word, ids, 1)]
        right = f"# torchmatrix: accept[{', '.join(meant) or 'ID'}]"
        return f"`{comment.text}` is malformed; write `{right}`"
    for unknown in (one for one in comment.ids if one not in ids and not _is_api(one)):
        (nearest,) = difflib.get_close_matches(unknown, ids, 1, cutoff=0)
        return f"no finding has the id {unknown!r}; the nearest is {nearest}"
    return None
