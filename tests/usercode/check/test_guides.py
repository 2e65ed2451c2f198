"""The guides and the README, step by step. The two real builds stand in for the releases there."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import NEWEST, OLDEST, ROOT, torchmatrix

SCRIPT = Path("examples/multi_task.py")
# These depend on the two releases.
_VARYING = re.compile(r"\.\.\.|[\d.]+ of the \d+ changes|touch(?:es)?|-?\d+\.\d[\d.]*")


@pytest.fixture(autouse=True)
def clone(oldest, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", str(oldest.python.parents[1]))


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"))


def run(block):
    """Run the block's command, and return what it printed, of which the block shows passages."""
    command, _, shown = block.removeprefix("$ torchmatrix ").partition("\n")
    command = re.sub(r"--torch \S+", f"--torch {OLDEST},{NEWEST} --jobs 2", command)
    printed = torchmatrix(*shlex.split(command)).stdout
    assert_shows(printed, shown)
    return printed


def assert_shows(printed, shown):
    for passage in _VARYING.split(shown):
        assert " ".join(passage.split()) in " ".join(printed.split())


def edit(line):
    original = (ROOT / SCRIPT).read_text()
    assert original.splitlines()[30].strip() == "optimizer.zero_grad()"
    SCRIPT.write_text(original.replace("optimizer.zero_grad()", line.strip()))


@pytest.mark.parametrize("step", [0, 1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_the_readme(step, monkeypatch):
    monkeypatch.chdir("examples/old_project")
    Path("requirements.txt").write_text(f"torch=={OLDEST}\n")
    block = blocks("README.md", "console")[0].split("$ torchmatrix ")[1:][step]
    run(re.sub(r"--to 2.16(.*?) +#.*", rf"--to {NEWEST} --offline\1", block))


def test_before_i_upgrade():
    first, gate = blocks("docs/guides/before-upgrading.md", "console")
    run(first)
    remedy, comment = blocks("docs/guides/before-upgrading.md", "python")
    for line in (remedy, comment):
        edit(line)
        run(gate)


@pytest.mark.slow
def test_my_loss_changed(oldest, newest):
    check, trace, bisect = blocks("docs/guides/loss-changed.md", "console")
    run(check)
    printed = run(trace)
    (shown,) = blocks("docs/guides/loss-changed.md", "text")
    assert_shows(printed.replace("head.weight", "head.bias"), shown)  # it is true of both

    reproducer = Path(re.search(r"\S+reproduce_zero_grad.py", printed)[0])
    shutil.copy(reproducer, ".")
    ends = f"--python {oldest.python} --python {newest.python}"  # so that it installs no other
    assert "```python" in run(re.sub(r"--torch \S+", ends, bisect))

    (remedy,) = blocks("docs/guides/loss-changed.md", "python")
    edit(remedy)
    assert run(trace).endswith("No changes.\n")
