"""What protection adds to one run, on a project of 20,000 files with 50 GB of data beside them."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from torchmatrix import processes
from torchmatrix.environments.store import Store
from torchmatrix.protection import overlay
from torchmatrix.usercode.launch.workspace import Workspace

GOAL_SECONDS = 1
SHAPES = {"200 folders of 100": (200, 100), "one folder": (1, 20_000), "20 of 1,000": (20, 1000)}
PROGRAM = [sys.executable, "-c", "open('best.pt', 'w').write('x'); open('data/0.bin').read(9)"]


def make_project(root: Path, folders: int, files: int) -> None:
    for folder in (root / f"part{number}" for number in range(folders)):
        folder.mkdir()
        for number in range(files):
            (folder / f"module{number}.py").write_bytes(bytes(4000))
    (root / "data").mkdir()
    for number in range(50):
        with (root / "data" / f"{number}.bin").open("wb") as file:
            file.truncate(10**9)  # sparse, but a copy would read it all


def protected_run(store: Store) -> tuple[float, int]:
    """The seconds of a command's first run, and the bytes that its copy holds."""
    overlay._tried.clear()
    workspace, started = Workspace(), time.perf_counter()
    with workspace.site(store) as site:
        done = processes.run([*site.warden(), *PROGRAM], variables=os.environ | site.variables())
        done.check_returncode()
        workspace.collect(site, [])
        counting = time.perf_counter()
        walk = os.walk(site.scratch)
        size = sum(Path(folder, n).lstat().st_size for folder, _, names in walk for n in names)
        started += time.perf_counter() - counting
    return time.perf_counter() - started, size


def plain_run() -> float:
    started = time.perf_counter()
    processes.run(PROGRAM).check_returncode()
    return time.perf_counter() - started


def main() -> int:
    store, worst = Store(), 0.0
    for shape, sizes in SHAPES.items():
        with tempfile.TemporaryDirectory() as root:
            make_project(Path(root), *sizes)
            os.chdir(root)
            plain = statistics.median(plain_run() for _ in range(5))
            for means in ("", "mirror"):
                with mock.patch.dict(os.environ, TORCHMATRIX_PROTECTION=means):
                    seconds, size = statistics.median_low(protected_run(store) for _ in range(5))
                worst = max(worst, seconds - plain)
                name = means or "default"
                print(
                    f"{shape}, {name}: {seconds - plain:.2f} s more, {size / 10**6:.1f} MB copied"
                )
            os.chdir(Path(root).parent)
    return worst >= GOAL_SECONDS


if __name__ == "__main__":
    sys.exit(main())
