"""Have the system refuse writes outside some folders: Landlock on Linux, a sandbox on macOS."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

_SANDBOX_EXEC = Path("/usr/bin/sandbox-exec")


@functools.cache
def can_confine() -> bool:
    if sys.platform != "linux":
        return _SANDBOX_EXEC.exists()
    import landlock

    try:
        return bool(landlock.landlock_abi_version())
    except landlock.LandlockError:
        return False


def confined(command: Sequence[str], writable: Sequence[str]) -> list[str]:
    """The command to start in its place. On Linux, this process is confined from here on."""
    if not can_confine():
        return list(command)
    if sys.platform == "linux":
        _landlock([*writable, "/dev", "/proc"])
        return list(command)
    allowed = " ".join(f'(subpath (param "P{number}"))' for number in range(len(writable)))
    # Metal keeps its compiled shaders in /private/var/folders/*/*/C.
    allowed += ' (subpath "/dev") (regex #"^/private/var/folders/[^/]+/[^/]+/C/com[.]apple[.]")'
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {allowed})"
    paths = [word for number, path in enumerate(writable) for word in ("-D", f"P{number}={path}")]
    return [str(_SANDBOX_EXEC), *paths, "-p", profile, *command]


def _landlock(writable: Sequence[str]) -> None:
    from landlock import FSAccess, Ruleset

    harmless = FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV
    writing = FSAccess.all() & ~harmless
    rules = Ruleset(writing)
    for path in writable:
        rules.allow(path, rules=writing if Path(path).is_dir() else writing & FSAccess.all_file())
    rules.apply()
