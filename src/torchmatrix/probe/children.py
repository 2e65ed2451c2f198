"""Hand our variables to each child, also to one that the program gives variables of its own."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, Callable, Mapping

from torchmatrix.probe.importing import after_import

_PROBE = Path(__file__).parent
_MODULES = [str(_PROBE / "startup"), str(_PROBE.parents[1])]
# Old wheels do not load without the first. The second keeps the user's environment unmodified.
_ALSO_NEEDED = ("GLIBC_TUNABLES", "PYTHONDONTWRITEBYTECODE")
ENV_IN_POPEN = 10  # its place among the arguments
_handed_on: dict[str, str] = {}


def hand_on(*names: str) -> None:
    """A child that lacks these variables gets the values that they have now."""
    _handed_on.update((name, os.environ[name]) for name in names if name in os.environ)


def follow_children(*names: str) -> None:
    """The other `os.exec*` and `os.spawn*` functions go through these."""
    hand_on(*names, *_ALSO_NEEDED)
    for name in ("system", "execv", "spawnv"):
        _wrap(os, name, _inheriting)
    for name, position in [("execve", 2), ("posix_spawn", 2), ("posix_spawnp", 2), ("spawnve", 3)]:
        _wrap(os, name, functools.partial(_given_variables, position))
    after_import("subprocess", lambda module: _wrap(module.Popen, "__init__", _popen))
    after_import("multiprocessing.util", lambda util: _wrap(util, "spawnv_passfds", _inheriting))


def _lacking_in(variables: Mapping[str, str]) -> dict[str, str]:
    lacking = {name: value for name, value in _handed_on.items() if name not in variables}
    path = variables.get("PYTHONPATH", "")
    if path.split(os.pathsep)[: len(_MODULES)] != _MODULES:
        lacking["PYTHONPATH"] = os.pathsep.join(filter(None, [*_MODULES, path]))
    return lacking


def _completed(variables: Mapping[Any, Any] | None) -> dict[str, str]:
    given = os.environ if variables is None else variables
    theirs = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    return {**theirs, **_lacking_in(theirs)}


def _wrap(holder: Any, name: str, prepare: Callable[[list[Any], dict[str, Any]], None]) -> None:
    if start := getattr(holder, name, None):

        @functools.wraps(start)
        def prepared(*given: Any, **options: Any) -> Any:
            arguments = list(given)
            prepare(arguments, options)
            return start(*arguments, **options)

        setattr(holder, name, prepared)


def _inheriting(*_: object) -> None:
    for name, value in _lacking_in(os.environ).items():
        os.putenv(name, value)  # which the program's `os.environ` does not show


def _given_variables(position: int, arguments: list[Any], options: dict[str, Any]) -> None:
    if len(arguments) > position:
        arguments[position] = _completed(arguments[position])
    elif "env" in options:
        options["env"] = _completed(options["env"])


def _popen(arguments: list[Any], options: dict[str, Any]) -> None:
    _inheriting()
    _given_variables(1 + ENV_IN_POPEN, arguments, options)
