"""The triggers on everyday training code, and the look-back that keeps them quiet at ties."""

import json
import os
import subprocess
import sys

from own_code import json_of, write
from support import NEWEST, ROOT

# Each chain of ops ends in zeros, and autograd itself says whether a gradient gets back from them.
CHAINS = """
import itertools, json, torch
from torchmatrix.probe.check.blocked_gradients import unless_blocked

torch.manual_seed(0)
OPS = [
    torch.relu, torch.neg, torch.tanh, torch.square,
    lambda x: x * torch.rand(x.shape).round(),
    lambda x: x * torch.rand(2, *x.shape).round(),
    lambda x: x.sum(-1, keepdim=True),
    lambda x: x.transpose(0, -1),
    lambda x: x - x.flip(0),
    lambda x: torch.cat([x, torch.zeros_like(x)]),
]
answers = []
for chain in itertools.product(OPS, repeat=3):
    x = weight = torch.tensor([[-1.0, 0.0, 1.0], [1.0, 0.0, 2.0]], requires_grad=True)
    for op in chain:
        x = op(x)
    with torch.no_grad():
        said = not unless_blocked(x.eq(0), x, 0).any()
    untouched = weight.grad is None
    x.backward(torch.rand(x.shape) * x.eq(0))
    answers.append([said, not weight.grad.ne(0).any(), untouched])
print(json.dumps(answers))
"""


def test_a_gradient_that_gets_back_is_never_said_to_die_out(oldest):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    answers = json.loads(subprocess.check_output([oldest.python, "-c", CHAINS], env=environment))
    assert all(untouched for *_, untouched in answers)
    assert {said for said, is_dead, _ in answers if not is_dead} == {False}
    of_the_dead = [said for said, is_dead, _ in answers if is_dead]
    assert sum(of_the_dead) > 0.8 * len(of_the_dead)


def test_everyday_code_gets_its_marked_findings_and_no_others(newest):
    command = [sys.executable, ROOT / "benchmarks" / "check_recipes.py", newest.python]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("marks were found, and 0 others.\n"), done.stdout + done.stderr
    assert done.returncode == 0, done.stdout


NOT_THE_TEXTBOOK_WAY = """
    import collections, os, torch
    from torch.utils.data import DataLoader

    torch.save(collections.defaultdict(list), "last.pt")
    try:
        torch.load("last.pt")
    except Exception:
        pass
    generator = torch.Generator().manual_seed(0)
    for epoch in range(2):
        list(DataLoader(range(8), 4, shuffle=True, generator=generator))
        list(DataLoader(range(8), 4, shuffle=True, generator=torch.Generator().manual_seed(epoch)))

    class Plateau(torch.optim.lr_scheduler.ReduceLROnPlateau):
        def is_talkative(self):
            return self.verbose

    Plateau(torch.optim.SGD([torch.ones(1)], 0.1)).is_talkative()
    """
ON_NEWER_APIS = """
    import torch

    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 4), torch.ones(1, 2, 4)
    torch.nn.functional.scaled_dot_product_attention(x, x, x, None, 0.5)
    torch.nn.functional.scaled_dot_product_attention(x, x, x)
    with torch.autocast("cpu"):
        with torch.no_grad():
            layer(x)
        loss = layer(x).float().sum()
    loss.backward()
    """


def lines_found(source, environment, target, folder):
    script = write(folder / "train.py", source)
    report = json_of(
        "check", script.name, "--python", environment.python, "--to", target, cwd=folder
    )
    return {int(one["at"].rpartition(":")[2]): one["cause"] for one in reversed(report["findings"])}


def test_causes_are_found_where_they_are_not_met_the_textbook_way(oldest, newest, tmp_path):
    found = lines_found(NOT_THE_TEXTBOOK_WAY, oldest, NEWEST, tmp_path)
    assert found[6] == "load-defaults-to-weights-only"
    assert found[11] == "sampler-draws-spare-permutation" and 12 not in found
    assert 16 in found
    assert lines_found(ON_NEWER_APIS, newest, "2.4", tmp_path) == {
        5: "cpu-draws-leave-mkl",
        10: "autocast-cache-keeps-gradient",
    }
