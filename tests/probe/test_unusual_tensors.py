"""The triggers on what a GPU's user has: tensors that must not be read, and many processes."""

import json
import os
import re
import subprocess
from pathlib import Path

from support import ROOT

from torchmatrix.corpus.triggers import load_triggers
from torchmatrix.probe.check.starting import JOURNAL
from torchmatrix.source.answers import answer

PROGRAMS = Path(__file__).with_name("unusual_programs.py")
MARKS = {
    (f"{PROGRAMS.name}:{number}", mark[1])
    for number, line in enumerate(PROGRAMS.read_text().splitlines(), 1)
    if (mark := re.search(r"# finds: (.+)", line))
}
ON_CUDA = "meshgrid-asks-for-indexing"


def watched(environment, program, folder):
    """The lines that it prints, and the journal's entries by kind."""
    triggers = load_triggers()
    (folder / "settings.json").write_text(json.dumps(triggers.settings(triggers.by_cause)))
    command = [environment.python, "-W", "ignore", PROGRAMS, program, folder]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT / "src")})
    entries = {"found": [], "raises": [], "fault": [], "left_out": []}
    for journal in folder.glob(f"*.{JOURNAL}"):
        for line in journal.read_text().splitlines():
            for kind, entry in json.loads(line).items():
                entries.setdefault(kind, []).append(entry)
    entries["found"] = [one for one in entries["found"] if all(map(answer, one["asks"]))]
    return list(map(json.loads, printed.splitlines())), entries


def test_no_pass_reads_a_value_and_no_kind_of_tensor_is_harmed(newest, tmp_path):
    (plain, results), entries = watched(newest, "on_the_cpu", tmp_path)
    assert results == plain  # the last is the number of ops that would wait for a GPU
    assert entries["fault"] == []
    wanted = {mark for mark in MARKS if mark[1] != ON_CUDA}
    causes = {cause for _, cause in wanted}
    found = [(one["at"], one["cause"]) for one in entries["found"] if one["cause"] in causes]
    assert sorted(found) == sorted(wanted)
    assert [one["cause"] for one in entries["raises"]] == ["bce-checks-target-range"]
    assert {what for what, _ in entries["left_out"]} == {
        f"conditions on the values of {kind} tensors"
        for kind in ("`DTensor`", "`NestedTensor`", "nested", "sparse", "meta")
    }


def test_cuda_tensors_are_not_read_and_meet_no_cause_of_the_cpu(newest, tmp_path):
    _, entries = watched(newest, "on_fake_cuda", tmp_path)
    assert entries["fault"] == entries["left_out"] == []
    of_fakes = {"subclass-method-returns-same-object"}
    assert {one["cause"] for one in entries["found"]} - of_fakes == {ON_CUDA}


def test_a_worker_knows_whether_its_seed_was_chosen(oldest, tmp_path):
    ((unseeded, own, seeded),), _ = watched(oldest, "seeds_in_workers", tmp_path)
    assert (unseeded, own, seeded) == ([False] * 3, [True] * 2, [True] * 3)
