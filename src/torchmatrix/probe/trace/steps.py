"""The light log of a run: a few numbers for each step, or for a block of steps in a long run."""

from __future__ import annotations

import functools
import math
import zlib
from collections import Counter
from typing import Any, Iterable

import torch

from torchmatrix.probe.intercept.tensors import is_ordinary, plain, unseen
from torchmatrix.probe.journal import Journal

# Blocks double in length with the run, so 100,000 steps take 2,500 lines and a million 3,300.
_LINES_PER_DOUBLING = 256
_MOST_SAMPLED = 1024  # of each tensor
_DIRECTION_LENGTH = 2**16


class StepLog:
    """Sums up the events of the current block, and writes a line when it ends."""

    def __init__(self, journal: Journal, closely: list[list[int]]) -> None:
        """`closely` holds ranges of steps in which each step gets a line."""
        self.step = 1
        self._closely = closely
        self._journal = journal
        self._totals: Counter[str] = Counter()
        self._loss, self._pattern = 0.0, 0

    def note(self, kind: str, detail: object = "") -> None:
        """Count an event. Its detail goes into a checksum, which must be equal on both builds."""
        self._totals[kind] += 1
        self._pattern = zlib.crc32(f"{kind} {detail}".encode(errors="replace"), self._pattern)

    def add_losses(self, roots: Iterable[Any]) -> None:
        for root in roots:
            if is_ordinary(root) and root.numel() == 1:
                with unseen():
                    self._loss += abs(root.item())
            else:
                self._loss += self._summary([root])[0]

    def end_step(self, parameters: list[Any], rates: list[Any]) -> None:
        """Write a line if this step ends a block."""
        length = 2 ** max(0, (self.step // _LINES_PER_DOUBLING).bit_length() - 1)
        if self.step % length == 0 or any(a <= self.step <= b for a, b in self._closely):
            self.write(parameters, rates)

    def write(self, parameters: list[Any], rates: list[Any], **more: object) -> None:
        values = {
            "loss": [self._loss, self._loss],
            "gradients": self._summary(p.grad for p in parameters if p.is_leaf),
            "weights": self._summary(parameters),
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
        self._loss, self._pattern = 0.0, 0

    def _summary(self, tensors: Iterable[Any]) -> list[float]:
        """The norm of them all, and a projection, which tells apart tensors of one norm."""
        with unseen():
            samples, squares = [torch.zeros(1, dtype=torch.float32, device="cpu")], 0.0
            for tensor in tensors:
                dense = tensor if tensor is None else plain(tensor)
                if dense is None:
                    self._totals["unread"] += tensor is not None and tensor.device.type != "meta"
                    continue
                flat = (torch.view_as_real(dense) if dense.is_complex() else dense).view(-1)
                if flat.numel() > _MOST_SAMPLED:
                    squares += flat.float().dot(flat.float()).item()
                    flat = flat[:: flat.numel() // _MOST_SAMPLED | 1]
                samples.append(flat if flat.dtype == torch.float32 else flat.float())
            sample = torch.cat(samples).double()
            norm = math.sqrt(squares + sample.dot(sample).item())
            parts = sample.split(_DIRECTION_LENGTH)
            return [norm, sum(part.dot(_direction()[: part.numel()]).item() for part in parts)]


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
def _direction() -> Any:
    """Cosines of a square have no period for a tensor's shape to fall in with."""
    return (torch.arange(_DIRECTION_LENGTH, dtype=torch.float64, device="cpu") ** 2).cos()
