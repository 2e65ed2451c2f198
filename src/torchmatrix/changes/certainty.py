"""How sure a finding of `check` is."""

from enum import Enum


class Certainty(str, Enum):
    """They are listed surest first."""

    SEEN = "seen"  # a run met the condition
    CERTAIN = "certain"  # the text or the saved file alone shows it, if the line runs
    POSSIBLE = "possible"  # it depends on values, or on an object of unknown type

    def __str__(self) -> str:
        return self.value
