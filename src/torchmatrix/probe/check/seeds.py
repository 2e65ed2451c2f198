"""Whether the program chose its seed, also as seen from a loader's worker.

Every child of `multiprocessing` imports this, so it must not import torch.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import traceback
from typing import Any

_KEY = "torchmatrix"
_SMALL = 2**32  # a seed that torch takes from the system has more bits
_seed_at_start: list[int] = []


class _Heirloom:
    """It lies in the settings that a process hands to its children, by any start method."""

    def __init__(self, parent_is_seeded: bool = False) -> None:
        self.parent_is_seeded = self._at_fork = parent_is_seeded

    def __reduce__(self) -> tuple[Any, ...]:
        return _Heirloom, (_seeds_its_workers(),)

    def before_fork(self) -> None:
        self._at_fork = _seeds_its_workers()

    def enter_fork(self) -> None:
        self.parent_is_seeded = self._at_fork


def note_start() -> None:
    """Call it as soon as torch is imported."""
    _seed_at_start[:] = [sys.modules["torch"].initial_seed()]
    _heirloom()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: _heirloom().before_fork(),
            after_in_child=lambda: _heirloom().enter_fork(),
        )


def is_seeded(generator: Any = None) -> bool:
    """Whether the program chose the seed. If it did not, its runs differ on any release."""
    if generator is not None:
        return True
    torch = sys.modules["torch"]
    seed, worker = torch.initial_seed(), torch.utils.data.get_worker_info()
    if worker and seed in (worker.seed, worker.seed % _SMALL):  # a loader seeds every worker
        return _heirloom().parent_is_seeded
    return bool(seed not in _seed_at_start or seed < _SMALL)  # one can be chosen before we start


def _seeds_its_workers() -> bool:
    """A loader takes their seeds from its own generator, if it has one."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "torch.utils.data.dataloader":
            return is_seeded(getattr(frame.f_locals.get("loader"), "generator", None))
    return False


def _heirloom() -> _Heirloom:
    settings = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    heirloom: _Heirloom = settings.setdefault(_KEY, _Heirloom())
    return heirloom
