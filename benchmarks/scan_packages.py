"""The real packages that the benchmarks of the scan read, and TorchFix to read them too."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

TORCHFIX = "torchfix==0.7.0"


def unpacked(requirement: str, folder: Path) -> Path:
    """The files of its wheel, and none of its dependencies."""
    target = folder / requirement.replace("==", "-")
    if not target.exists():
        _uv(
            "pip",
            "install",
            "--no-deps",
            "--python",
            sys.executable,
            "--target",
            target,
            requirement,
        )
    return target


def torchfix_in(folder: Path) -> Path:
    environment = folder / "torchfix"
    if not environment.exists():
        _uv("venv", "--python", sys.executable, environment)
        _uv("pip", "install", "--python", environment, TORCHFIX)
    return environment / "bin" / "torchfix"


def _uv(*arguments: object) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], check=True)
