"""Find torch's modules by their files, and import them."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, NamedTuple

from torchmatrix.probe.apis.notices import is_deprecation, notice

# Importing these takes minutes. Of each, only the package and its settings are listed.
_INTERNALS = (
    "torch._dynamo.",
    "torch._export.",
    "torch._inductor.",
    "torch._native.",
    "torch._numpy.",
    "torch._vendor.",
    "torch.onnx._internal.",
    "torch.testing._internal.",
)
_OFTEN_USED = ("config", "eval_frame", "utils", "exc", "decorators", "testing")
_PROGRAMS = {"__main__", "examples", "example", "benchmarks", "scripts", "test", "tests"}
_NOT_PYTHON = {"__pycache__", "bin", "include", "lib", "share"}


def is_ours(name: object) -> bool:
    return isinstance(name, str) and name.partition(".")[0] == "torch"


def is_internal(name: str) -> bool:
    return name.startswith(_INTERNALS)


def is_listed(name: str) -> bool:
    package, _, last = name.rpartition(".")
    if is_internal(name):
        return f"{package}." in _INTERNALS[:3] and last in _OFTEN_USED
    return not _PROGRAMS.intersection(name.split("."))


def module_files(root: Path) -> Iterator[str]:
    """The dotted name of every module and package, parents first."""
    for folder, folders, files in os.walk(root):
        package = ".".join(Path(folder).relative_to(root.parent).parts)
        unwanted = _NOT_PYTHON if package == "torch" else {"__pycache__"}
        folders[:] = sorted(
            name for name in folders if name.isidentifier() and name not in unwanted
        )
        yield package
        for file in sorted(files):
            stem = file.partition(".")[0]
            if file.endswith((".py", ".so", ".pyd")) and stem.isidentifier() and stem != "__init__":
                yield f"{package}.{stem}"


class Imported(NamedTuple):
    warned: dict[str, list[str]]  # the warning that a module's own body gave
    displaced: dict[str, ModuleType]  # another module, which its name meant until it was imported


def import_all(names: list[str]) -> Imported:
    """Import those that can be."""
    warned, displaced = imported = Imported({}, {})

    def note(message: Any, *_: Any, **__: Any) -> None:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        name = frame.f_globals.get("__name__", "") if frame else ""
        # A module that merely uses something deprecated is not deprecated itself.
        if is_ours(name) and is_deprecation(message) and name.split(".")[-1] in str(message):
            warned.setdefault(name, notice("import", message))

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = note
        for name in names:
            parent, _, last = name.rpartition(".")
            if parent in sys.modules:
                other = vars(sys.modules[parent]).get(last)
                if type(other) is ModuleType and name not in sys.modules:
                    displaced[name] = other
                with contextlib.suppress(Exception, SystemExit):  # it needs another package
                    importlib.import_module(name)
    return imported
