"""Findings go by what the program does, and not by how it is written."""

import ast
import tempfile
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from own_code import json_of, write
from support import NEWEST, torchmatrix

PROGRAM = """
import copy, torch
from torch.cuda.amp import autocast

layer = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(layer.parameters(), 0.1, momentum=0.9)
torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, verbose=True)
hidden = layer(torch.ones(1, 2))
hidden.retain_grad()
hidden.register_hook(lambda arriving: arriving * 2)
hidden.sum().backward()
optimizer.step()
saved = copy.deepcopy(optimizer.state_dict())
optimizer.load_state_dict(saved)
optimizer.step()
print(saved["state"])
optimizer.zero_grad()
size = layer.weight.grad.norm()
size = 0 if layer.bias.grad is None else layer.bias.grad.norm()
if torch.__version__.startswith("1."):
    torch.symeig(torch.eye(2))
"""
FOUND = [
    "optimizer-load-shares-tensors",
    "scheduler-verbose-is-removed",
    "tensor-hooks-run-in-the-engine",
    "zero-grad-sets-none",
]
VARIABLES = ["layer", "optimizer", "hidden", "arriving", "saved", "size"]
SUGGESTIVE = ["residual", "version", "torch_2", "hasattr_", "signature", "weakref", "r", "größe"]
UNRELATED = [
    "model_version == 2",
    'getattr(copy, "version", True)',
    "isinstance(copy, object)",
    'hasattr(torch, "relu") and copy is not None',
]

variants = st.tuples(
    st.permutations(SUGGESTIVE),
    st.lists(st.sampled_from([None, *UNRELATED]), min_size=20, max_size=20),
    st.sampled_from(["(", "(\n", "(  # is None, hasattr(torch)\n\n"]),
)


def rewritten(names, tests, opening):
    tree, renaming = ast.parse(PROGRAM), dict(zip(VARIABLES, names, strict=False))
    for node in ast.walk(tree):
        for field in {"id", "arg"}.intersection(node._fields):
            setattr(node, field, renaming.get(getattr(node, field), getattr(node, field)))
    tree.body[2:] = [
        ast.If(ast.parse(test).body[0].value, [statement], []) if test else statement
        for statement, test in zip(tree.body[2:], tests, strict=False)
    ]
    return "model_version = 2\n" + ast.unparse(tree).replace("(", opening)


@settings(max_examples=2, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(variants, min_size=10, max_size=10))
def test_renaming_reformatting_and_unrelated_branches_change_no_finding(oldest, drawn):
    with tempfile.TemporaryDirectory() as name:
        sources = {f"v{number}": rewritten(*one) for number, one in enumerate(drawn)}
        for module, source in sources.items():
            Path(name, f"{module}.py").write_text(source, "utf-8")
        Path(name, "main.py").write_text(f"import {', '.join(sources)}")
        report = json_of("check", "main.py", "--python", oldest.python, "--to", NEWEST, cwd=name)
    for module, source in sources.items():
        found, silenced = (
            sorted(one["cause"] for one in report[key] if one["at"].startswith(f"{module}.py:"))
            for key in ("findings", "silenced")
        )
        assert (found, silenced) == (FOUND, ["symeig-is-removed"]), source


def test_a_guard_silences_only_the_targets_for_which_it_is_shown(oldest, tmp_path):
    source = """
        import torch
        from torch.optim.lr_scheduler import ReduceLROnPlateau as Plateau
        optimizer = torch.optim.SGD([torch.ones(1)], 0.1)
        if int(torch.__version__.split(".")[1]) != 7:
            Plateau(optimizer, verbose=True)  # 2.8 still comes here
        try:
            Plateau(optimizer, verbose=True)
        except TypeError:
            Plateau(optimizer)
        tensor = torch.ones(1)
        tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
        """
    write(tmp_path / "train.py", source)
    command = ["check", "train.py", "--python", oldest.python, "--to", "2.7,2.8"]
    report = json_of(*command, cwd=tmp_path)
    breaking = [one for one in report["findings"] if one["kind"] == "breaks"]
    assert [one["span"] for one in breaking] == [
        {"line": 5, "column": 5, "end_line": 5, "end_column": 37}
    ]
    assert {(one["at"], one["guard"]) for one in report["silenced"]} == {
        ("train.py:7", "has its TypeError handled"),
        ("train.py:11", "is not reached"),
    }
    printed = torchmatrix(*command, "--all", cwd=tmp_path).stdout
    assert "Silenced: train.py:7: breaks from 2.7.0" in printed
