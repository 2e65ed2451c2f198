"""Runs take turns, until one of them has shown that they cannot get in each other's way."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from torchmatrix.errors import CannotMeasure
from torchmatrix.usercode.launch.footprint import Footprint, free_memory

Outcome = TypeVar("Outcome")

MOST_SIDE_BY_SIDE = 4
_ROOM_TO_GROW = 2  # another build, or a recorded run, can need more memory
_SPARE_CORE = 0.25  # from this share on, one more run is worth it


class Turns:
    """With `cores` of 1 it decides nothing, and the engine's jobs alone say what runs when."""

    def __init__(self, cores: int = 1) -> None:
        self._cores = cores
        self._most = min(cores, MOST_SIDE_BY_SIDE)  # it only ever falls
        self._width, self._running = 1, 0
        self._changed = threading.Condition()

    @property
    def may_be_shared(self) -> bool:
        return self._most > 1

    @property
    def are_shared(self) -> bool:
        return self._width > 1

    def learn(self, footprint: Footprint, *, is_whole: bool) -> None:
        """A run that ended early has not shown all that the program takes."""
        by_cores = self._cores / max(footprint.cores, 1) + 1 - _SPARE_CORE
        by_memory = free_memory() / max(_ROOM_TO_GROW * footprint.memory, 1)
        most = 1 if footprint.must_run_alone else max(1, int(min(by_cores, by_memory)))
        with self._changed:
            self._most = min(self._most, most)
            self._width = self._most if is_whole else min(self._width, self._most)
            self._changed.notify_all()

    def repeat(self, run: Callable[[], Outcome], times: int) -> list[Outcome]:
        """A run that another may have disturbed does not count, and is made again alone."""
        if self._cores == 1:
            return [run() for _ in range(times)]
        failures: list[CannotMeasure] = []

        def undisturbed(_: int) -> Outcome:
            while True:
                with self._turn() as is_shared:
                    if failures:
                        raise failures[0]
                    try:
                        outcome = run()
                        if self.are_shared or not is_shared:
                            return outcome
                    except CannotMeasure as error:  # the other may have taken its time or disk
                        if not is_shared:
                            failures.append(error)
                            raise
                        self.learn(Footprint(must_run_alone=True), is_whole=False)

        with ThreadPoolExecutor(times) as pool:
            return list(pool.map(undisturbed, range(times)))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[bool]:
        with self._changed:
            self._changed.wait_for(lambda: self._running < self._width)
            self._running += 1
            is_shared = self.are_shared
        try:
            yield is_shared
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()
