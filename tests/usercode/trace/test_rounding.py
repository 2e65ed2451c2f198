"""What counts as rounding, on one real build."""

import random
import subprocess
import textwrap
from pathlib import Path

import pytest
from own_code import json_of, write
from support import ROOT

ELEMENTS = """
    import math, torch
    from torchmatrix.probe.trace.differences import mismatch

    def differs(old, new, **options):
        return mismatch(torch.tensor(old), torch.tensor(new), **options) is not None

    assert differs([-1.25, 1e4], [-1.5, 1e4])
    assert differs([0.25, *[-1e9] * 99], [0.26, *[-1e9] * 99])
    assert differs([0.25, 1e9], [0.26, 1.0000001e9])
    assert differs([10000.0], [10001.0]) and differs([10**7], [10**7 + 1])
    assert differs([3e38], [math.inf]) and differs([0.5], [math.nan], scale=1e9)
    assert differs([0.5, 0.125], [0.5, 0.126], scale=1e3)
    assert differs([1.0001, 1e4], [1.00011, 1e4], was=torch.tensor([1.0, 1e4]))
    assert mismatch(10**7, 10**7 + 1)

    assert not differs([math.nan, math.inf, 0.1], [math.nan, math.inf, 0.10000001])
    assert not differs([1e-7, -2e-7], [-3e-7, 0.0], scale=0.1, rounding=2e-3)
    torch.manual_seed(0)
    a, b = torch.randn(2, 300, 300)
    assert not mismatch(a @ b, (a.double() @ b.double()).float())
    assert not mismatch(a.sum(0), a.flip(0).sum(0))
    """
PLANT = """
    def _plant(original, take_step):
        steps = [1]

        def counted(self):
            steps[0] += 1
            return take_step(self)

        def altered(x):
            return original(x) * 1.01 if steps[0] == {step} else original(x)

        return altered, counted

    {function}, optim.SGD.step = _plant({function}, optim.SGD.step)
    """
TRAINING = """
    import os, torch

    x = torch.linspace(-3, 3, 8)
    weight, scores = torch.ones(1, requires_grad=True), []
    optimizer = torch.optim.SGD([weight], lr=1e-3)
    for step in range(1, 9001):
        optimizer.zero_grad()
        (torch.tanh(x * weight) - x).pow(2).mean().backward()
        optimizer.step()
        if step % 1000 == 0:
            with torch.no_grad():
                print("score", torch.sigmoid(weight).item())
                scores.append(torch.cos(weight))
    print(round(1e9 * weight.item()), sum(scores).item(), flush=True)
    os._exit(0)  # after a backward, 1.8 now and then hangs as it exits
    """


def test_each_element_is_judged_on_its_own_scale(oldest, tmp_path):
    source = write(tmp_path / "elements.py", ELEMENTS).read_text()
    subprocess.run([oldest.python, "-B", "-c", source], cwd=ROOT / "src", timeout=600, check=True)


def patched(environment, prefix, patch):
    """An environment with that one's torch, as a later version and with a patch."""
    subprocess.run([environment.python, "-m", "venv", "--without-pip", prefix], check=True)
    (theirs,) = Path(environment.python).parents[1].glob("lib/*/site-packages")
    ours = prefix / theirs.relative_to(theirs.parents[2])
    write(ours / "borrowed.pth", str(theirs))
    for name, more in [("__init__.py", patch), ("version.py", "__version__ = '1.8.99'")]:
        write(ours / "torch" / name, (theirs / "torch" / name).read_text() + textwrap.dedent(more))
    for path in (theirs / "torch").iterdir():
        if path.name not in ("__init__.py", "version.py", "__pycache__"):
            (ours / "torch" / path.name).symlink_to(path)
    return prefix


@pytest.mark.slow
@pytest.mark.parametrize("function", ["tanh", "sigmoid", "cos"])
def test_a_change_planted_in_one_step_fails_the_gate_at_its_call(oldest, tmp_path, function):
    """In training, in an evaluation that is printed, and in one that is kept for the end."""
    chance = random.Random(function)
    step = chance.randint(5000, 8000) if function == "tanh" else chance.randint(5, 8) * 1000 + 1
    newer = patched(oldest, tmp_path / "env", PLANT.format(function=function, step=step))
    arguments = ["--python", oldest.python, "--python", newer, "--fail-on", "silent,breaks"]
    script = write(tmp_path / "train.py", TRAINING)
    report = json_of("run", script, "--trace", *arguments, cwd=tmp_path, expect=1)
    (found,) = (change["divergence"] for change in report["changes"])
    assert (found["call"], found["step"], found["suspect"]) == (f"torch.{function}", step, False)


@pytest.mark.slow
def test_an_edit_of_a_weight_that_no_recorded_call_makes_is_not_drift(oldest, tmp_path):
    """A later window takes the weights over as it begins, and never again in silence."""
    plant = PLANT.replace("original(x) * 1.01", "x.data.mul_(1.01)")
    newer = patched(oldest, tmp_path / "env", plant.format(function="typename", step=7000))
    arguments = ["--python", oldest.python, "--python", newer, "--fail-on", "silent"]
    source = TRAINING.replace("optimizer.step()", "optimizer.step(); torch.typename(weight)")
    script = write(tmp_path / "train.py", source)
    report = json_of("run", script, "--trace", *arguments, cwd=tmp_path, expect=1)
    (found,) = (change["divergence"] for change in report["changes"])
    lines = enumerate(script.read_text().splitlines(), start=1)
    (edit,) = (number for number, line in lines if "typename" in line)
    # The next step's first call is the first to see the weight.
    assert (found["at"], found["step"], found["suspect"]) == (f"train.py:{edit - 2}", 7000, True)
