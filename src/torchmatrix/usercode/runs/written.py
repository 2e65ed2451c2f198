"""What a file that a run wrote holds, in bounded memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec


class Values(msgspec.Struct, frozen=True):
    """An array or a number in a saved file, as probe/saved/listing.py writes it."""

    dtype: str
    shape: tuple[int, ...]
    step: int  # `data` has every `step`th element
    data: bytes
    checksum: int
    is_setting: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Written:
    """With no text, only its bytes can be compared."""

    checksum: tuple[int, int]  # with its length
    text: str | None = None
    arrays: Mapping[str, Values] = field(default_factory=dict)
