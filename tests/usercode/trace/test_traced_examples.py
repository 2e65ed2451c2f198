"""The scripts of examples/, each traced as a child process, on real torch."""

import pytest
from own_code import json_of, write
from support import NEWEST, OLDEST, ROOT

# Each example runs in a child of one process, which pays for `import torch` once.
DRIVER = """
import multiprocessing, os, runpy, sys, torch

def run(command):
    sys.argv = command.split(":")
    runpy.run_path(sys.argv[0], run_name="__main__")

torch.set_num_threads(1)
torch.optim.SGD([torch.ones(1)], lr=1)
for command in sys.argv[1:]:
    child = multiprocessing.get_context("fork").Process(target=run, args=(command,))
    child.start()
    child.join()
    assert child.exitcode == 0
os._exit(0)
"""
EXAMPLES = ["multi_task.py", "per_sample_gradients.py", "shared_model.py"]
EXAMPLES += ["plain_training.py", "plain_training.py:cnn"]


def line_with(example, text):
    lines = (ROOT / "examples" / example).read_text().splitlines()
    return f"{example}:{next(n for n, line in enumerate(lines, start=1) if text in line)}"


@pytest.mark.slow
def test_the_examples_part_at_the_right_line_for_the_right_cause(oldest, newest, tmp_path):
    options = ["--trace", "--torch", f"{OLDEST},{NEWEST}", "--jobs", 2, "--timeout", 1800]
    driver = write(tmp_path / "driver.py", DRIVER)
    report = json_of("run", driver, *options, "--", *EXAMPLES, cwd=ROOT / "examples")
    by_process = {change["divergence"]["process"]: change for change in report["changes"]}
    assert sorted(by_process) == ["child 1", "child 2"]
    assert len(report["changes"]) == 2
    head, per_sample = by_process["child 1"], by_process["child 2"]
    assert head["sentence"].replace("head.bias", "head.weight") == (  # it is true of both
        f"{line_with('multi_task.py', 'optimizer.step()')}, step 2 of child 1: `head.weight.grad` "
        f"is zeros on {OLDEST} and None on {NEWEST}, so Adam stops updating it"
    )
    assert head["cause"] == "zero-grad-sets-none" and head["corpus"]["remedies"]
    assert per_sample["sentence"] == (
        f"{line_with('per_sample_gradients.py', 'register_full')}, step 1 of child 2: the full "
        f"backward hook `keep_per_sample_gradients` on `first` does not fire on {OLDEST} "
        f"and fires once on {NEWEST}"
    )
    assert per_sample["cause"] == "full-hook-without-input-grad"
    shared = f"at {line_with('shared_model.py', 'zero_grad')}, step 2 of child 3."
    assert any(detail.endswith(shared) for detail in head["details"])  # one cause is listed once
    assert [pair["whole"] for pair in report["explained"]] == [True]
