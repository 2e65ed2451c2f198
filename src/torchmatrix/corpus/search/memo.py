"""Remember the index of the published results. Making it takes far longer than a search."""

import contextlib
import os
from collections.abc import Callable, Iterator

import msgspec

from torchmatrix.corpus.search.index import Index
from torchmatrix.files import PACKAGE, cache_folder, shipped, short_hash, write_atomically


def published_index(make: Callable[[], Index]) -> Index:
    """It is made again once a case, a result or a module of torchmatrix has been touched."""
    folders = dict.fromkeys([PACKAGE, shipped("cases"), shipped("reports")])
    key = short_hash(sorted(state for folder in folders for state in _states(str(folder))))
    memo = cache_folder() / "published" / f"search-{short_hash(str(PACKAGE))}"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stored_key, index = msgspec.msgpack.decode(memo.read_bytes(), type=tuple[str, Index])
        if stored_key == key:
            return index
    index = make()
    with contextlib.suppress(OSError, UnicodeError):
        write_atomically(memo, msgspec.msgpack.encode((key, index)))
    return index


def _states(folder: str) -> Iterator[tuple[str, int, int, int]]:
    for entry in os.scandir(folder):
        if entry.is_file():
            state = entry.stat()
            yield entry.name, state.st_ino, state.st_size, state.st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _states(entry.path)
