"""What a setup.py or a setup.cfg declares. Only setuptools can tell, by running the former."""

import functools
import os
import sys
from pathlib import Path

import msgspec

from torchmatrix import processes
from torchmatrix.environments import uv
from torchmatrix.environments.requirements import name_in
from torchmatrix.environments.store import Store
from torchmatrix.errors import BadRequest
from torchmatrix.usercode.launch.declared import Declared
from torchmatrix.usercode.launch.workspace import Workspace

_TIMEOUT = 120


class SetupFailed(BadRequest):
    """setuptools could not read the project."""


@functools.cache
def read_setup(folder: Path, build_requires: tuple[str, ...]) -> tuple[Declared, list[str]]:
    """What it declares, and its `tests_require`."""
    store, folder = Store(), folder.resolve()
    with store.scratch() as scratch:
        tools, report = scratch / "tools", scratch / "report.json"
        if any(name_in(line) not in ("setuptools", "wheel") for line in build_requires):
            install: processes.Command = ["pip", "install", "--python", sys.executable]
            # torch is gigabytes, and an extension that compiles against it is not supported.
            needed = [line for line in build_requires if name_in(line) != "torch"]
            uv.run_uv([*install, "--target", tools, "setuptools", *needed], scratch)
        script = Path(__file__).with_name("setup_report.py")
        with Workspace(projects={folder: None}).site(store) as site:
            variables = site.variables() | {"PYTHONPATH": str(tools), "PYTHONSAFEPATH": ""}
            done = processes.run(
                [*site.warden(site.path(folder)), sys.executable, "-B", script, report],
                variables=os.environ | variables,
                timeout=_TIMEOUT,
            )
        if done.returncode or not report.exists():
            cause = processes.last_line(done.stderr)
            raise SetupFailed(f"setuptools cannot read the project in {folder} ({cause})")
        return msgspec.json.decode(report.read_bytes(), type=tuple[Declared, list[str]])
