"""A patch under trial, which every question about the user's text sees in place of their files."""

from collections.abc import Mapping
from pathlib import Path

_draft: dict[Path, bytes] = {}


def content_of(path: Path) -> bytes:
    drafted = _draft.get(path.resolve()) if _draft else None
    return path.read_bytes() if drafted is None else drafted


def has_draft() -> bool:
    return bool(_draft)


def set_draft(contents: Mapping[Path, bytes]) -> None:
    """By resolved paths. What was read before is for the caller to forget."""
    _draft.clear()
    _draft.update(contents)
