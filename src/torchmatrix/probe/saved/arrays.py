"""An array in a file, and a bounded sample of its elements."""

from __future__ import annotations

import math
import struct
import zlib
from typing import Any, Callable, NamedTuple, Sequence

_CODES = {
    **{"float64": "d", "float32": "f", "float16": "e", "bfloat16": "H", "bool": "B"},
    **{"int64": "q", "int32": "i", "int16": "h", "int8": "b"},
    **{"uint64": "Q", "uint32": "I", "uint16": "H", "uint8": "B"},
}
_PARTS = {"complex64": "float32", "complex128": "float64"}
_UNSIGNED: dict[int, Any] = {1: "B", 2: "H", 4: "I", 8: "Q"}


class Array(NamedTuple):
    """`strides` and `offset` count elements. With no strides, the last index runs fastest."""

    dtype: str
    shape: Sequence[int]
    read: Callable[[], Any]  # gives the bytes
    strides: Sequence[int] | None = None
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def sample(self, step: int) -> tuple[bytes, int]:
        """Every `step`th element, and a checksum of all."""
        width, plain = width_of(self.dtype), strides_of(self.shape)
        data = memoryview(self.read())[self.offset * width :]
        strides = self.strides or plain
        if all(n == 1 or a == b for n, a, b in zip(self.shape, strides, plain)):
            data = data[: self.size * width]
            if width in _UNSIGNED:
                return data.cast(_UNSIGNED[width])[::step].tobytes(), zlib.crc32(data)
        axes = list(zip(self.shape, strides, plain))
        starts = (
            width * sum(index // unit % length * stride for length, stride, unit in axes)
            for index in range(0, self.size, step)
        )
        taken = b"".join(data[start : start + width] for start in starts)
        return taken, zlib.crc32(taken if step == 1 else data)


def strides_of(shape: Sequence[int], *, by_columns: bool = False) -> list[int]:
    return [math.prod(shape[:n] if by_columns else shape[n + 1 :]) for n in range(len(shape))]


def width_of(dtype: str) -> int:
    """Raises KeyError for a type that cannot be read."""
    return 2 * width_of(_PARTS[dtype]) if dtype in _PARTS else struct.calcsize(_CODES[dtype])


def numbers_in(data: bytes, dtype: str) -> Sequence[Any]:
    if dtype in _PARTS:
        parts = numbers_in(data, _PARTS[dtype])
        return list(map(complex, parts[::2], parts[1::2]))
    if dtype == "bfloat16":  # the upper half of a float32
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[::2], data[1::2]
        return numbers_in(bytes(wide), "float32")
    return struct.unpack(f"<{len(data) // width_of(dtype)}{_CODES[dtype]}", data)


def numpy_dtype(code: str) -> str | None:
    """`<f4` is float32. None if it is no plain number."""
    code = code.lstrip("<|=")
    kind = {"f": "float", "i": "int", "u": "uint", "c": "complex"}.get(code[:1])
    return "bool" if code == "b1" else kind and f"{kind}{8 * int(code[1:])}"
