"""The files in which the leader writes down the calls of one process."""

from __future__ import annotations

import json
import math
import time
from pathlib import Path
from typing import Any, Iterator

import torch

from torchmatrix.probe.intercept.tensors import bytes_of, describe
from torchmatrix.probe.lines import append_line
from torchmatrix.probe.settings import STILL_LEADING


class TensorFile:
    """Tensors as raw bytes, which every release reads alike. Equal ones are stored once."""

    def __init__(self, path: Path) -> None:
        self.size, self.bytes_read = 0, 0
        self.path = path
        self._offsets: dict[str, int] = {}

    def add(self, tensor: Any) -> dict[str, Any]:
        about, dense = describe(tensor)
        if dense is not None:
            self.bytes_read += dense.numel() * dense.element_size()
            if about["tensor"] not in self._offsets:
                self._offsets[about["tensor"]] = self.size
                with self.path.open("ab") as file:
                    self.size += file.write(bytes_of(dense))
            about["offset"] = self._offsets[about["tensor"]]
        return about

    def read(self, about: dict[str, Any]) -> Any:
        dtype = getattr(torch, about["dtype"][len("torch.") :])
        tensor = torch.empty(about["shape"], dtype=dtype, device="cpu")
        if tensor.numel():
            with self.path.open("rb") as file:
                file.seek(about["offset"])
                file.readinto(bytes_of(tensor))
        return tensor


class Record:
    """A line of JSON for each call and for each end of a window, and the tensors that they name."""

    def __init__(self, folder: Path, process: str) -> None:
        self._lines = folder / f"calls-{process}.jsonl"
        self.tensors = TensorFile(folder / f"tensors-{process}.bin")
        self._offset = 0

    def clear(self) -> None:
        for path in (self._lines, self.tensors.path):
            path.unlink(missing_ok=True)

    def add(self, entry: dict[str, Any]) -> int:
        return append_line(self._lines, entry)

    def read(self) -> list[dict[str, Any]]:
        """The lines that are new since it was last read."""
        try:
            with self._lines.open("rb") as file:
                file.seek(self._offset)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return []
        self._offset += sum(len(line) + 1 for line in lines)
        return list(map(json.loads, lines))

    def as_it_grows(self) -> Iterator[tuple[list[dict[str, Any]], float]]:
        """More lines, with the first step that they lack. It waits for a leader that still runs."""
        entries: list[dict[str, Any]] = []
        while (self._lines.parent / STILL_LEADING).exists():
            for entry in self.read():
                entries.append(entry)
                if "reached" in entry:
                    yield entries, entry["reached"]
                    entries = []
            time.sleep(0.01)
        yield entries + self.read(), math.inf
