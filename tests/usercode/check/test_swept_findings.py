"""A run finds what only the sweep knows, by its condition and with no trigger."""

import json

import pytest
from own_code import write
from support import NEWEST, torchmatrix

pytestmark = pytest.mark.linux

PROGRAM = """
    import torch
    import torch.nn.functional as F

    usual = torch.tensor([0.0, 0.5, 2.0, float("inf")])
    with_nan = torch.tensor([1.0, float("nan")])
    F.softshrink(usual)
    F.softshrink(with_nan, 0.3)  # found
    torch.nn.Softshrink()(with_nan)  # found
    F.softshrink(with_nan)  # torchmatrix: accept[torch.nn.functional.softshrink]
    if torch.__version__ < "2":
        F.softshrink(with_nan)
    """
# A layer's rule may not read a value while the model runs, since that would wait for a GPU.
READS = """
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            with torch.autograd.profiler.profile() as profile:
                y = torch.nn.functional.softshrink(x)
            names = {event.name for event in profile.function_events}
            assert any("isnan" in name for name in names), names
            assert not any("item" in name or "scalar_dense" in name for name in names), names
            return y

    Model()(torch.tensor([float("nan")]))
    """


def check(oldest, folder, source, *options, expect=0):
    write(folder / "train.py", source)
    arguments = ["train.py", "--python", oldest.python, "--json", *options]
    return json.loads(torchmatrix("check", *arguments, cwd=folder, expect=expect).stdout)


def test_only_a_call_that_meets_the_condition_is_found_and_it_fails_a_gate(oldest, tmp_path):
    found = check(oldest, tmp_path, PROGRAM, "--to", NEWEST, "--fail-on", "silent", expect=1)
    lines = (tmp_path / "train.py").read_text().splitlines()
    marked = {f"train.py:{n}" for n, line in enumerate(lines, start=1) if "# found" in line}
    assert sorted(finding["at"] for finding in found["findings"]) == sorted(marked)
    for finding in found["findings"]:
        assert (finding["kind"], finding["after"]) == ("silent", "2.6.0")
        assert finding["what"] == "it is called with NaN in `input`"
        assert "is `tensor([0.])` on 1.8.1" in finding["advice"][0]
    assert len(found["accepted"]) == len(found["silenced"]) == 1


def test_nothing_is_found_on_a_way_that_ends_before_the_change(oldest, tmp_path):
    assert check(oldest, tmp_path, PROGRAM, "--to", "2.5", "--fail-on", "silent")["findings"] == []


def test_a_rule_reads_no_value_inside_a_pass(oldest, tmp_path):
    (finding,) = check(oldest, tmp_path, READS, "--to", NEWEST)["findings"]
    assert finding["case"] == "torch.nn.functional.softshrink"
