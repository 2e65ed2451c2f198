"""Say what is wrong with a disk, and which one it is."""

import errno
import os
from pathlib import Path

from torchmatrix.files import cache_folder


def explain_os_error(error: OSError) -> str:
    where = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return full_disk(Path(error.filename) if error.filename else cache_folder())
    way_out = "choose another folder (TORCHMATRIX_CACHE moves the cache)"
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return f"no permission{where}; {way_out}"
    if error.errno == errno.ENOTDIR:
        return f"a file is in the way{where}; {way_out}"
    return f"{error.strerror or error}{where}"


def full_disk(path: Path) -> str:
    disk = _disk_of(path)
    if disk != _disk_of(cache_folder()):
        return f"the disk is full at {disk}, which holds {path}; free some space there"
    return (
        f"the disk is full at {disk}, which holds torchmatrix's cache and what a run writes; free "
        "some space, for one with `torchmatrix cache --clear`, or set TORCHMATRIX_CACHE"
    )


def _disk_of(path: Path) -> Path:
    path = path.resolve()
    return next((folder for folder in [path, *path.parents] if os.path.ismount(folder)), path)
