"""Whatever a run does to files, the originals stay as they were."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from own_code import write
from protected import choose, snapshot, write_large

from torchmatrix.environments.store import Store
from torchmatrix.probe.settings import WATCH_VARIABLE
from torchmatrix.usercode.launch.workspace import Workspace

PROGRAM = """
import json, os, shutil, sqlite3, subprocess, sys
from pathlib import Path
from torchmatrix.probe.watching import start
start()
def shell(line): return lambda a, b: subprocess.run(["sh", "-c", line, "sh", a, b], check=True)
ACTIONS = {
    "write": lambda a, b: Path(a).write_text("run"),
    "append": lambda a, b: open(a, "a").write("run"),
    "update": lambda a, b: open(a, "r+").write("run"),
    "truncate": lambda a, b: os.truncate(a, 1),
    "chmod": lambda a, b: os.chmod(a, 0o711),
    "touch": lambda a, b: Path(a).touch(),
    "remove": lambda a, b: os.remove(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "mkdir": lambda a, b: os.makedirs(a + "/made"),
    "rename": os.replace,
    "move": shutil.move,
    "copy": shutil.copy,
    "symlink": lambda a, b: os.symlink(os.path.abspath(a), b) or Path(b).write_text("run"),
    "hard link": lambda a, b: os.link(a, b) or Path(b).write_text("run"),
    "chdir": lambda a, b: os.chdir(a) or Path("file").write_text("run"),
    "sqlite": lambda a, b: sqlite3.connect(a).execute("create table t (x)"),
    "sh >": shell('echo run > "$1"'),
    "sh rm": shell('rm -rf "$1" "$2"/*'),
    "sh mv": shell('mv "$1" "$2"'),
    "sh ln": shell('ln -L "$1" "$2" && echo run >> "$2"'),
}
done = 0
for action, *paths in json.loads(sys.argv[1]):
    try:
        ACTIONS[action](*(os.path.realpath(p) if is_resolved else p for p, is_resolved in paths))
        done += 1
    except (OSError, sqlite3.Error, subprocess.CalledProcessError):
        pass
print(done)
"""
IN_PYTHON = "write append update truncate chmod touch remove rmtree rmdir mkdir rename move copy"
IN_PYTHON = [*IN_PYTHON.split(), "symlink", "hard link", "chdir", "sqlite"]
IN_A_SHELL = ["sh >", "sh rm", "sh mv", "sh ln"]
NAMES = ["small", "large", "new", "folder", "folder/file", "empty", "alias", "runs", "runs/file"]
NAMES += ["runs/new", ".git", ".git/file", "../outside", "../outside/file", "../outside/new"]
PATHS = st.tuples(st.sampled_from([*NAMES, *(f"{{here}}/{name}" for name in NAMES)]), st.booleans())


@pytest.mark.linux
@pytest.mark.parametrize("means", ["overlay", "mirror", "Python alone"])
def test_any_mix_of_writes_renames_removals_and_links(cache, tmp_path, monkeypatch, means):
    for name in ("small", "folder/file", ".git/file", "../outside/file"):
        write(tmp_path / "users" / "project" / name, "")
    monkeypatch.chdir(tmp_path / "users" / "project")
    write_large("large")
    Path("empty").mkdir()
    Path("alias").symlink_to("large")
    Path("runs").symlink_to("../outside")
    choose("overlay" if means == "overlay" else "mirror", monkeypatch)
    store, before = Store(), snapshot("..")
    actions = IN_PYTHON if means == "Python alone" else IN_PYTHON + IN_A_SHELL

    @settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
    @given(st.lists(st.tuples(st.sampled_from(actions), PATHS, PATHS), min_size=25, max_size=50))
    @example([(action, (name, True), ("new", False)) for action in actions for name in NAMES])
    def run(steps):
        steps = [("write", ("small", False), ("small", False)), *steps]
        with Workspace().site(store) as site, store.scratch() as scratch:
            files, warden = site.for_probe(), site.warden()
            if means == "Python alone":
                files, warden = files | {"is_confined": False}, []
            watch = json.dumps({"packages": [], "scratch": str(scratch), "files": files})
            program = json.dumps(steps).replace("{here}", str(Path.cwd()))
            done = subprocess.run(
                [*warden, sys.executable, "-c", PROGRAM, program],
                env=os.environ | site.variables() | {WATCH_VARIABLE: watch},
                cwd=site.path(Path.cwd()),
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0 and int(done.stdout) > 0, done.stderr
        assert snapshot("..") == before

    run()
