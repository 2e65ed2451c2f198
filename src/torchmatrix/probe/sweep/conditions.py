"""What a call must be like to show a change, as plain data that the probe and the host share."""

from typing import List, Optional, TypedDict

# About one argument.
IS, GIVEN, TENSOR, NEEDS_GRAD = "is", "given", "tensor", "needs grad"
# About a tensor, without its values.
DTYPE, EMPTY, SHAPE, DIMENSIONS, AT_LEAST = "dtype", "empty", "shape", "dimensions", "at least"
# About its values.
HOLDS, HOLDS_ONLY, NEGATIVE, EQUALS = "holds", "holds only", "negative", "equals"
UNKNOWN = "unknown"  # it matters, and no test says how


class Slot(TypedDict):
    """Where a call has an argument. A method's object has the position 0."""

    position: Optional[int]
    name: str
    of_owner: bool  # it was given to the constructor, and is an attribute by now


class Condition(TypedDict):
    """One test of one argument. EQUALS has two."""

    test: str
    slots: List[Slot]
    value: str


class Rule(TypedDict):
    """The calls to watch, what must hold of one, and what the program must then do with it."""

    calls: List[str]
    question: str
    conditions: List[Condition]
