"""What the tracer knows of the program, which its recordings share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from torchmatrix.probe.intercept.names import Names
from torchmatrix.probe.journal import Places
from torchmatrix.probe.trace.sources import Sources
from torchmatrix.probe.trace.steps import StepLog


class Scene(ABC):
    """`settings` has `folder` and `max_steps`. To record calls it also has `role` and `windows`."""

    def __init__(self, settings: dict[str, Any], places: Places) -> None:
        self.settings, self.places = settings, places
        self.names, self.sources = Names(), Sources()
        self.is_paused = False

    @property
    @abstractmethod
    def steps(self) -> StepLog:
        """That of this process."""
