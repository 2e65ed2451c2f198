"""The values that tests of torch's version work with."""

import functools
import re
from collections.abc import Callable
from typing import Any

from packaging.version import InvalidVersion, Version

_FIRST_WITH_TORCH_VERSION = Version("1.10.0a0")


def _comparing(method: str) -> Callable[[str, Any], Any]:
    def compare(own: str, other: Any) -> Any:
        text = ".".join(map(str, other)) if isinstance(other, tuple | list) else other
        try:
            if isinstance(text, str | Version):
                return getattr(Version(own), method)(Version(str(text)))
        except InvalidVersion:
            pass
        return getattr(str, method)(own, other)

    return compare


class TorchVersion(str):
    """Like torch's own, it compares as a version, except under `!=`."""

    __slots__ = ()
    __lt__, __le__, __eq__, __ge__, __gt__ = map(
        _comparing, ("__lt__", "__le__", "__eq__", "__ge__", "__gt__")
    )
    __hash__ = str.__hash__


def version_attribute(version: str) -> str:
    """`torch.__version__` on that release."""
    return TorchVersion(version) if Version(version) >= _FIRST_WITH_TORCH_VERSION else version


@functools.total_ordering
class LooseVersion:
    """That of distutils."""

    def __init__(self, text: "str | LooseVersion") -> None:
        self.text: str = text.text if isinstance(text, LooseVersion) else text
        parts = (part for part in re.split(r"(\d+|[a-z]+|\.)", self.text) if part not in ("", "."))
        self.version: list[Any] = [int(part) if part.isdecimal() else part for part in parts]

    def __eq__(self, other: Any) -> bool:
        return self.version == LooseVersion(other).version

    def __lt__(self, other: Any) -> bool:
        return self.version < LooseVersion(other).version
