"""A program: for a JSON list of paths, write what each file holds by name, or null."""

from __future__ import annotations

import base64
import json
import struct
import sys
import zlib
from pathlib import Path
from typing import Any, Iterator

from torchmatrix.probe.saved.arrays import Array
from torchmatrix.probe.saved.formats import load
from torchmatrix.probe.saved.pickles import StandIn, plain

_MOST_VALUES = 2**22  # of all files together
_NEVER_SAMPLED = 1024
_GENERATOR_STATE = ("uint8", 5056)  # its bytes hold padding
# A dict with one of these is an optimiser's group, a scheduler, a module or a gradient scaler.
_KEYS_OF_TORCH = ({"params", "lr"}, {"last_epoch"}, {"_modules"}, {"growth_factor"})


def entries(
    value: Any, name: str = "", is_setting: bool = False, above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Array | str, bool]]:
    """Each array and text. A *setting* belongs to an object of torch's, and may come and go."""
    if id(value) in above:
        return
    above = (*above, id(value))
    while isinstance(value, StandIn) and (simpler := plain(value)) is not value:
        value = simpler
    parts: list[tuple[Any, Any]] = []
    if isinstance(value, Array):
        if (value.dtype, value.size) != _GENERATOR_STATE:
            yield name, value, False
    elif (numbers := _as_array(value)) is not None:
        yield name, numbers, is_setting
    elif isinstance(value, StandIn):
        is_setting = is_setting or value.origin.startswith("torch.")
        for part in (value.arguments, value.items, value.state):
            yield from entries(part, name, is_setting, above)
    elif isinstance(value, dict):
        is_setting = is_setting or any(keys <= value.keys() for keys in _KEYS_OF_TORCH)
        parts = list(value.items())
    elif isinstance(value, (list, tuple)):
        parts = list(enumerate(value))
    elif isinstance(value, (set, frozenset)):
        parts = list(enumerate(sorted(value, key=str)))
    elif isinstance(value, (bytes, bytearray)):
        if not name.endswith(".0") or len(value) != len(b"YYMDhmsuuu"):  # a datetime's
            yield name, f"bytes with the checksum {zlib.crc32(value)}", is_setting
    elif isinstance(value, (str, int)):
        yield name, str(value), is_setting
    for place, (key, part) in enumerate(parts):
        label = place if isinstance(key, (StandIn, type)) else key
        yield from entries(part, f"{name}.{label}" if name else str(label), is_setting, above)


def _as_array(value: Any) -> Array | None:
    is_sequence = isinstance(value, (list, tuple))
    numbers = value if is_sequence else [value]
    if not numbers or not all(type(x) in (int, float, bool) for x in numbers):
        return None
    dtype, code = ("float64", "d") if float in map(type, numbers) else ("int64", "q")
    try:
        data = struct.pack(f"<{len(numbers)}{code}", *numbers)
    except struct.error:  # beyond 64 bits
        return None
    return Array(dtype, [len(numbers)] if is_sequence else [], lambda: data)


def contents(path: Path, most: int) -> dict[str, Any]:
    with path.open("rb") as file:
        found = list(entries(load(file)))
        total = sum(value.size for _, value, _ in found if isinstance(value, Array))
        arrays, texts = {}, []
        for name, value, is_setting in found:
            if isinstance(value, str):
                texts += [] if is_setting else [f"{name} {value}"]
                continue
            step = 1 if value.size <= _NEVER_SAMPLED else -(-total // most) | 1
            data, checksum = value.sample(step)
            arrays[name] = {
                "dtype": value.dtype,
                "shape": list(value.shape),
                "step": step,
                "data": base64.b64encode(data).decode(),
                "checksum": checksum,
                "is_setting": is_setting,
            }
    return {"arrays": arrays, "text": "\n".join(sorted(texts)).encode(errors="replace").decode()}


def main(listed: Path) -> None:
    paths = json.loads(listed.read_bytes())
    found: list[Any] = []
    for path in paths:
        try:
            found.append(contents(Path(path), max(1, _MOST_VALUES // len(paths))))
        except Exception:  # a file can be wrong in any way, and is then compared by its bytes
            found.append(None)
    listed.write_text(json.dumps(found), encoding="ascii")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
