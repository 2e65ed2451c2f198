"""The excerpts of a program that may reproduce what a hook does, on one real build."""

import json
import subprocess
import textwrap

import pytest
from own_code import write
from support import ROOT
from traced_runs import run_traced

PROGRAM = """\
    import os, torch
    from torch import nn

    model = nn.Sequential(nn.Linear(3, 2), nn.ReLU(inplace=True), nn.Linear(2, 1))
    model[2].register_backward_hook(lambda module, inputs, outputs: None)
    model[0].weight.register_hook(lambda gradient: None)
    attention = nn.TransformerEncoderLayer(2, 1, 2)
    attention.self_attn.register_forward_hook(lambda *_: None)
    hidden = model(torch.tensor([[0.731, 0.732, 0.733]]))
    hidden.register_hook(lambda gradient: None)
    hidden[:1] = 0
    attention(hidden.expand(1, 1, 2)).sum().backward()
    os._exit(0)
    """
EXCERPTS = """
    import json, pathlib, sys
    from torchmatrix.probe.trace.hook_scripts import HookScripts
    from torchmatrix.probe.trace.record import Record
    from torchmatrix.probe.trace.replay import _run

    entries, found = Record(pathlib.Path(sys.argv[1]), "").read(), {}
    for name, question in json.loads(sys.argv[2]).items():
        places = {int(e["at"].split(":")[-1]): e["at"] for e in entries if "registers" in e}
        asked = {"step": 1, "argument": "", "aspect": "", "is_absent": False, **question}
        asked["hooks"] = [places[line] for line in question["hooks"]]
        scripts = HookScripts(entries, asked).shortest_first()
        found[name] = [(script, str(_run(script, {}))) for script in scripts]
    print(json.dumps(found), flush=True)
    __import__("os")._exit(0)
    """
QUESTIONS = {
    "arguments": {"hooks": [5], "argument": "b[0]", "aspect": "shape"},
    "order": {"hooks": [6, 5]},
    "inner": {"hooks": [8]},
    "tensor": {"hooks": [10]},
}


@pytest.fixture(scope="module")
def excerpts(oldest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    recording = {"role": "lead", "windows": {}, "record": str(folder), "functions": True}
    run_traced(oldest, write(folder / "s.py", PROGRAM), recording=recording)
    command = [oldest.python, "-B", "-c", textwrap.dedent(EXCERPTS), folder, json.dumps(QUESTIONS)]
    return json.loads(subprocess.check_output(command, cwd=ROOT / "src", timeout=600))


def test_the_shortest_excerpt_has_only_the_hooked_layer(excerpts):
    script, shown = excerpts["arguments"][0]
    assert script.count("torch.nn.") == 1 and "torch.nn.Linear(2, 1)" in script
    assert "arguments[2][0].shape" in shown and "[1, 1]" in shown


def test_a_longer_excerpt_connects_two_hooks(excerpts):
    assert "['hook 2', 'hook 1']" in excerpts["order"][-1][1]


def test_a_hook_inside_a_layer_is_registered_on_that_part(excerpts):
    script, shown = excerpts["inner"][0]
    assert ".self_attn.register_forward_hook(" in script and "['hook 1']" in shown


def test_a_hook_on_a_tensor_is_registered_before_the_edit_that_followed_it(excerpts):
    script, shown = next(one for one in excerpts["tensor"] if ".__setitem__(" in one[0])
    assert "['hook 1']" in shown
    assert script.index(".register_hook(") < script.index(".__setitem__(")


def test_no_excerpt_raises_or_holds_the_programs_values(excerpts):
    found = [pair for some in excerpts.values() for pair in some]
    assert [script for script, shown in found if "raises" in shown or "0.73" in script] == []
