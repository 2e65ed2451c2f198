"""A draft reaches the run, however that is started, and the user's files stay as they are."""

import json
import py_compile
from pathlib import Path

import pytest
from own_code import standin_pythons, write
from protected import choose, snapshot

from torchmatrix.builds.interpreters import offer_of_interpreter
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.requirements import Requirements
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress
from torchmatrix.source.editing.files import FileChange
from torchmatrix.usercode.launch.programs import Command, Module, ScriptFile
from torchmatrix.usercode.runs.script_runner import Script
from torchmatrix.usercode.upgrade.bench import Bench
from torchmatrix.usercode.upgrade.drafts import Draft

pytestmark = pytest.mark.linux
# As setuptools writes it for an editable install, with the project's absolute path.
FINDER = """
    import importlib.util, sys

    class Finder:
        def find_spec(name, *_):
            if name == "mine":
                return importlib.util.spec_from_file_location(name, {path!r})

    sys.meta_path.append(Finder)
    """


@pytest.fixture
def bench_for(cache, tmp_path, monkeypatch):
    offer = offer_of_interpreter(standin_pythons(tmp_path, "1.13.1", with_pytest=False)[1])
    write("project/train.py", "import mine\nprint('old script')")
    library = write("project/lib/mine.py", "print('old library')").resolve()
    py_compile.compile(str(library))
    (packages,) = tmp_path.glob("1.13.1/lib/*/site-packages")
    write(packages / "mine_finder.py", FINDER.format(path=str(library)))
    write(packages / "mine.pth", "import mine_finder")
    (tmp_path / "drafts").mkdir()
    monkeypatch.chdir("project")
    engine = Engine(Store(), Progress(), 1)
    return lambda program: Bench(
        Requirements(), engine, Script(program, (), 60), offer, offer, tmp_path / "drafts"
    )


def draft_of(*names):
    paths = {Path(name).resolve(): Path(name).read_bytes() for name in names}
    return Draft().then(FileChange(p, old, old.replace(b"old", b"new")) for p, old in paths.items())


def run_of(bench, draft):
    side = bench.side(bench.old, draft)
    bench.measure_sides([], [side])
    return bench.runs[side]


@pytest.mark.parametrize("means", ["overlay", "mirror"])
@pytest.mark.parametrize("way", ["script", "module", "command"])
def test_the_run_has_the_edits_also_in_an_editable_install(means, way, bench_for, monkeypatch):
    choose(means, monkeypatch)
    ways = {"script": ScriptFile(Path("train.py")), "module": Module("train")}
    bench, before = bench_for(ways.get(way) or Command("python train.py")), snapshot(".")
    run = run_of(bench, draft_of("train.py", "lib/mine.py"))
    assert run.shown_lines("stdout") == ["new library", "new script"]
    assert not run.files and not bench.workspace.notes()
    assert snapshot(".") == before


def test_a_run_that_gets_past_the_mirror_does_not_count(bench_for, monkeypatch):
    choose("mirror", monkeypatch)
    run = run_of(bench_for(Command(f"python {Path.cwd()}/train.py")), draft_of("train.py"))
    assert "leads past the edited copy" in run.observation["reason"]


def test_each_side_of_a_notebook_keeps_its_own_cells(bench_for):
    cell = {"cell_type": "code", "source": "old", "metadata": {}, "outputs": []}
    write("a.ipynb", json.dumps({"nbformat": 4, "metadata": {}, "cells": [cell]}))
    bench = bench_for(Path("a.ipynb"))
    sides = [bench.side(bench.old, draft) for draft in (draft_of("a.ipynb"), Draft())]
    assert [bench.script_on(side).program.cells() for side in sides] == [["new"], ["old"]]
