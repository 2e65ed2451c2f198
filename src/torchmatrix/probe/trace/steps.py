"""The light log of a run: a few numbers for each step, or for a block of steps in a long run."""

from __future__ import annotations

import functools
import math
import zlib
from collections import Counter
from typing import Any, Iterable

import torch

from torchmatrix.probe.intercept.tensors import plain, unseen
from torchmatrix.probe.journal import Journal

# Blocks double in length with the run, so 100,000 steps take 2,500 lines and a million 3,300.
_LINES_PER_DOUBLING = 256
_MOST_SAMPLED = 1024  # of each tensor
_MOST_WAITING = 64
_LONGEST_PRINT = 2000
_DIRECTION_LENGTH = 2**16


class StepLog:
    """Sums up the events of the current block, and writes a line when it ends."""

    def __init__(self, journal: Journal, closely: list[list[int]]) -> None:
        """`closely` holds ranges of steps in which each step gets a line."""
        self.step = 1
        self._closely = closely
        self._journal = journal
        self._totals: Counter[str] = Counter()
        self._losses: list[Any] = []  # they stay on their device until a line is written
        self._pattern = 0

    def note(self, kind: str, detail: object = "") -> None:
        """Count an event. Its detail goes into a checksum, which must be equal on both builds."""
        self._totals[kind] += 1
        self._pattern = zlib.crc32(f"{kind} {detail}".encode(errors="replace"), self._pattern)

    def add_losses(self, roots: Iterable[Any]) -> None:
        with unseen():
            for root in self._readable(roots):
                self._losses.append(root.abs() if root.numel() == 1 else root.norm().view(1))
            if len(self._losses) > _MOST_WAITING:
                self._losses = [torch.cat(some).sum().view(1) for some in _by_device(self._losses)]

    def end_step(self, parameters: list[Any], rates: list[Any]) -> None:
        """Write a line if this step ends a block."""
        length = 2 ** max(0, (self.step // _LINES_PER_DOUBLING).bit_length() - 1)
        if self.step % length == 0 or any(a <= self.step <= b for a, b in self._closely):
            self.write(parameters, rates)

    def write(self, parameters: list[Any], rates: list[Any], **more: object) -> None:
        with unseen():
            gradients = self._readable(p.grad for p in parameters if p.is_leaf)
            sums = [
                [_widest(torch.cat(some)).sum().expand(2) for some in _by_device(self._losses)],
                list(map(_summary, _by_device(gradients))),
                list(map(_summary, _by_device(self._readable(parameters)))),
            ]
            loss, (gradient, along_gradient), (weight, along_weight) = _totals(sums)
        values = {
            "loss": loss,
            "gradients": [math.sqrt(gradient), along_gradient],
            "weights": [math.sqrt(weight), along_weight],
            "learning rates": [sum(map(float, rates))] * 2,
        }
        self._journal.write(
            {
                "step": self.step,
                "values": {k: v if all(map(math.isfinite, v)) else None for k, v in values.items()},
                "pattern": self._pattern,
                "random": zlib.crc32(str(_next_draws()).encode()),
                "totals": self._totals,
                **more,
            }
        )
        self._losses, self._pattern = [], 0

    def _readable(self, tensors: Iterable[Any]) -> list[Any]:
        """Each as a flat tensor of floats, on its own device."""
        found = []
        for tensor in (tensor for tensor in tensors if tensor is not None):
            dense = plain(tensor, device=None)
            if dense is None:
                self._totals["unread"] += tensor.device.type != "meta"
            else:
                flat = (torch.view_as_real(dense) if dense.is_complex() else dense).view(-1)
                found.append(flat if flat.dtype == torch.float32 else flat.float())
        return found


class PrintLog:
    """Writes down the step in which each line is printed."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._begun = journal, ""

    def note(self, text: str, step: int) -> None:
        self._begun = (self._begun + text)[-_LONGEST_PRINT:]
        if "\n" in text or "\r" in text:
            self._journal.write({"printed": self._begun, "at": None, "step": step, "during": None})
            self._begun = ""


def _summary(tensors: list[Any]) -> Any:
    """The sum of their squares, and a projection, which tells apart tensors of one norm."""
    large = [flat.dot(flat).view(1) for flat in tensors if flat.numel() > _MOST_SAMPLED]
    small = [flat for flat in tensors if flat.numel() <= _MOST_SAMPLED]
    squares = _widest(torch.cat([*large, *([torch.cat(small).square()] if small else [])])).sum()
    sample = _widest(torch.cat(list(map(_sampled, tensors))))
    direction = _direction(sample.device, sample.dtype)
    parts = (part.dot(direction[: part.numel()]) for part in sample.split(_DIRECTION_LENGTH))
    return torch.stack([squares, functools.reduce(torch.add, parts)])


def _sampled(flat: Any) -> Any:
    return flat if flat.numel() <= _MOST_SAMPLED else flat[:: flat.numel() // _MOST_SAMPLED | 1]


def _totals(sums: list[list[Any]]) -> list[list[float]]:
    """Add up each list of pairs, with one transfer from each device."""
    read: dict[int, list[float]] = {}
    for pairs in _by_device([pair for some in sums for pair in some]):
        read.update(zip(map(id, pairs), torch.stack(pairs).tolist()))
    return [[sum(read[id(pair)][place] for pair in some) for place in (0, 1)] for some in sums]


def _by_device(tensors: list[Any]) -> list[list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for tensor in tensors:
        groups.setdefault(tensor.device, []).append(tensor)
    return list(groups.values())


def _widest(tensor: Any) -> Any:
    return tensor if tensor.device.type == "mps" else tensor.double()  # it has no float64


def _next_draws() -> list[int]:
    with unseen():
        return next_draws(torch.default_generator.get_state())


def next_draws(state: Any) -> list[int]:
    """What a generator in this state gives next. The state's own bytes hold padding too."""
    copy = torch.Generator()
    copy.set_state(state)
    # From a range of 2**28 on, releases differ in how they draw.
    return list(torch.randint(2**16, (4,), generator=copy, device="cpu").tolist())


@functools.lru_cache(maxsize=None)
def _direction(device: Any, dtype: Any) -> Any:
    """Cosines of a square have no period for a tensor's shape to fall in with."""
    squares = torch.arange(_DIRECTION_LENGTH, dtype=torch.float64, device="cpu") ** 2
    return squares.cos().to(dtype).to(device)
