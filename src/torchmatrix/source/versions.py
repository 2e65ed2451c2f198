"""The values that tests of torch's version work with."""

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


def loose_version(text: str) -> list[int | str]:
    """It orders as the `LooseVersion` of distutils."""
    parts = re.split(r"(\d+|[a-z]+|\.)", text)
    return [int(part) if part.isdecimal() else part for part in parts if part not in ("", ".")]
