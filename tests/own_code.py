"""Interpreters with a stand-in torch, for the commands that run a user's own code."""

import io
import json
import sysconfig
import textwrap
import venv
import zipfile
from pathlib import Path

from standins import torch_wheel
from support import made_up_results, torchmatrix

from torchmatrix.changes.releases import Releases
from torchmatrix.changes.series import in_rows
from torchmatrix.usercode.launch.capture import Printed
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.script.history import ScriptHistory


def standin_pythons(folder, *versions, with_pytest=True):
    """The `--python` options for them. They cost no install. Without pytest they start sooner."""
    options = []
    for version in versions:
        prefix = Path(folder, version)
        venv.create(prefix, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", vars={"base": prefix, "platbase": prefix}))
        _, wheel = torch_wheel(version, code=f"major = {version[0]}")
        zipfile.ZipFile(io.BytesIO(wheel)).extractall(packages)
        if not with_pytest:
            (packages / "borrowed-pytest.pth").unlink()
        options += ["--python", str(prefix)]
    return options


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def json_of(command, *arguments, **options):
    return json.loads(torchmatrix(command, "--json", *arguments, **options).stdout)


def write_project(folder, project):
    """Its build backend is its own, so that installing it needs no index."""
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write(
        Path(folder, "pyproject.toml"), f'{build}[project]\nname = "mine"\nversion = "1"\n{project}'
    )
    backend = f"""
        import pathlib, sys
        sys.path.append({str(Path(__file__).parent)!r})
        from standins import make_wheel

        def build_editable(folder, *_, **__):
            files = {{"mine.pth": str(pathlib.Path("src").resolve())}}
            name, content = make_wheel("mine", "1", files)
            pathlib.Path(folder, name).write_bytes(content)
            return name
        """
    write(Path(folder, "backend.py"), backend)


def made_up_run(version, stdout, again=None, **fields):
    """`again` is what a second run on that build printed."""
    printed = {"stdout": Printed(stdout), "stderr": Printed()}
    run = ScriptRun(
        made_up_results(version, {}).build, {"outcome": "returned"}, 0, printed, **fields
    )
    run.repeat = None if again is None else made_up_run(version, again)
    return run


def changes_between(old, new, explanation=None):
    """`explanation` is what a trace made of the two runs."""
    (series,) = in_rows([old, new])
    releases = Releases.of([old.build.release])
    explanations = explanation and {(old.build, new.build): explanation}
    history = ScriptHistory("s.py", series, releases, Rules([old, new]), explanations)
    return [change for group in history.groups for change in group.changes]


def change_between(old, new):
    """The change from one run of a script to another, or None."""
    changes = changes_between(old, new)
    return changes[0] if changes else None
