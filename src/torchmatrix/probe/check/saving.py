"""Note what the program saves and loads, while the files are there. The host judges them."""

from __future__ import annotations

import collections
import contextlib
import io
import os
from pathlib import Path
from typing import Any

import torch

from torchmatrix.probe.check.marks import Listener
from torchmatrix.probe.intercept.call import Call
from torchmatrix.probe.journal import Journal
from torchmatrix.probe.saved.contents import Contents, contents_at, contents_of

_MOST_FILES = 12  # for one line, since a data set can be a million of them


def saving_listeners(journal: Journal) -> list[Listener]:
    looks: collections.Counter[Any] = collections.Counter()
    written: set[Any] = set()

    def note_file(call: Call) -> None:
        place, is_save = call.place, call.name == "torch.save"
        file = call.argument(int(is_save), "f")
        if call.is_torchs or looks[place] >= _MOST_FILES:
            return
        looks[place] += 1
        start = _position_in(file)

        def write() -> None:
            contents = None if call.error else contents_from(file, start)
            if contents and (place, contents) not in written:
                written.add((place, contents))
                is_open = call.argument(2, "pickle_module") is not None
                entry = {"path": _path_of(file), "contents": contents._asdict(), **place._asdict()}
                entry["weights_only"] = False if is_open else call.keywords.get("weights_only")
                journal.write({"saved": {**entry, "allowed": marked_safe()}})

        call.on_return(write)

    return [Listener("", ["torch.save", "torch.load"], note_file)]


def contents_from(file: Any, start: int | None = None) -> Contents | None:
    """Of what `torch.save` or `torch.load` is given. None if reading would use it up."""
    with contextlib.suppress(OSError, ValueError):
        if isinstance(file, (str, os.PathLike)):
            return contents_at(file) if Path(file).is_file() else None
        if (now := _position_in(file)) is None:
            return None
        if not file.readable():
            file.flush()
            return contents_from(_path_of(file)) if start == 0 else None
        try:
            file.seek(now if start is None else start)
            return contents_of(file)
        finally:
            file.seek(now)
    return None


def _position_in(file: Any) -> int | None:
    """Only of a plain file or buffer: to seek in any other may inflate or download all of it."""
    is_plain = isinstance(getattr(file, "raw", file), (io.FileIO, io.BytesIO))
    return file.tell() if is_plain and not file.closed and file.seekable() else None


def _path_of(file: Any) -> str:
    path = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", "")
    return os.fsdecode(path) if isinstance(path, (str, os.PathLike)) else ""


def marked_safe() -> list[str]:
    added: list[Any] = getattr(torch.serialization, "get_safe_globals", list)()
    return [
        one[1] if isinstance(one, tuple) else f"{one.__module__}.{one.__qualname__}"
        for one in added
    ]
