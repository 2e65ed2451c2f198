"""A wheel, as far as its name tells."""

import functools
import re

import msgspec
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

_SAFE_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{1,200}\.whl")


class Wheel(msgspec.Struct, frozen=True):
    """One wheel file, as a source lists it."""

    file: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False

    @property
    def release(self) -> Version:
        return _parse(self.file)[0]

    @property
    def label(self) -> str | None:
        """`cpu` or `cu126`, where the name has one."""
        return _parse(self.file)[1]

    @property
    def build_tag(self) -> tuple[object, ...]:
        return _parse(self.file)[2]

    def fits(self, python: str) -> bool:
        """Whether it installs on that Python on this machine."""
        if _parse(self.file)[3].isdisjoint(_supported_tags(python)):
            return False
        try:
            return f"{python}.99" in SpecifierSet(self.requires_python or "")
        except InvalidSpecifier:
            return True


def is_wheel_of(project: str, file: str) -> bool:
    try:
        is_named = canonicalize_name(file.partition("-")[0]) == project
        return bool(is_named and _SAFE_FILE_NAME.fullmatch(file) and _parse(file))
    except (InvalidWheelFilename, InvalidVersion):
        return False


@functools.cache
def _parse(file: str) -> tuple[Version, str | None, tuple[object, ...], frozenset[tags.Tag]]:
    _, version, build_tag, wheel_tags = parse_wheel_filename(file)
    return Version(version.public), version.local, build_tag, wheel_tags


@functools.cache
def _supported_tags(python: str) -> frozenset[tags.Tag]:
    version = Version(python).release
    interpreter = f"cp{version[0]}{version[1]}"
    platforms = list(tags.platform_tags())
    native = tags.cpython_tags(version, [interpreter], platforms)
    return frozenset([*native, *tags.compatible_tags(version, interpreter, platforms)])
