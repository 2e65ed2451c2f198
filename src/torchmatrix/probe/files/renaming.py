"""Let a rename work that fails only because of our layers or links.

An overlay is a disk of its own, and a user's cannot rename a folder that was there before the run.
"""

from __future__ import annotations

import errno
import functools
import os
import pathlib
import shutil
from pathlib import Path
from typing import Any


def rename_across_disks() -> None:
    accessor = getattr(pathlib, "_NormalAccessor", None)  # before 3.11 it holds the functions
    for name in ("rename", "replace"):
        original = getattr(os, name)
        patched = functools.update_wrapper(functools.partial(_rename, original), original)
        setattr(os, name, patched)
        if accessor:
            setattr(accessor, name, staticmethod(patched))


def _rename(rename: Any, src: Any, dst: Any, **options: Any) -> None:
    try:
        rename(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
        source, target = Path(os.fsdecode(src)), Path(os.fsdecode(dst))
        partial = target.with_name(f".{os.getpid()}{target.name}")
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, partial, symlinks=True)
            rename(partial, target)
            shutil.rmtree(source)
        else:
            shutil.copy2(source, partial, follow_symlinks=False)
            rename(partial, target)
            source.unlink()
