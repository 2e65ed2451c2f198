"""What the tests of protection share."""

import os
import stat
import sys
import time
from pathlib import Path

import psutil
import pytest

from torchmatrix.environments.store import Store
from torchmatrix.protection.overlay import layers_for

LARGE = 5 * 10**6


def choose(means, monkeypatch):
    if means == "mirror":
        monkeypatch.setenv("TORCHMATRIX_PROTECTION", "mirror")
    elif sys.platform != "linux" or not layers_for([Path.cwd()], Store().scratch):
        pytest.skip("this machine allows no overlay")


def write_large(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("wb") as file:
        file.write(b"mine")
        file.truncate(LARGE)


def snapshot(*folders):
    """All that a user could miss: names, contents, links, modes and times."""
    found = {}
    for path in (path for folder in folders for path in Path(folder).absolute().rglob("*")):
        status = path.lstat()
        if path.is_symlink():
            found[path] = path.readlink()
        elif stat.S_ISREG(status.st_mode):
            found[path] = hash(path.read_bytes()), status.st_mode, status.st_mtime_ns
        else:
            found[path] = status.st_mode
    return found


def running_with(word):
    processes = psutil.process_iter(["cmdline"])
    return [
        p for p in processes if word in " ".join(p.info["cmdline"] or ()) and p.pid != os.getpid()
    ]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
