import argparse
import json
import runpy
from pathlib import Path

import pytest
from saved_bytes import archive, instance, layer, old_format, pickled

from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped
from torchmatrix.usercode.check.saved.checking import SavedCheck
from torchmatrix.usercode.check.saved.names import is_saved_file, may_be_saved

NAMESPACE = archive(pickled({"args": argparse.Namespace(lr=0.1)}))
DEFAULT = "load-defaults-to-weights-only"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", raising=False)


def check(data, code="", start="1.13.1", target="2.16.0", name="last.pt", how="found"):
    Path(name).write_bytes(data)
    Path("train.py").write_text(f"import argparse, functools, os, torch\n{code}\n")
    return SavedCheck(start, [target], [Path("train.py")]).of_files(**{how: [Path(name)]})


def told(result):
    return [(one.case, one.certainty.value) for one in result.findings if not one.guard]


def test_a_finding_names_the_file_the_class_the_release_and_the_load():
    (finding,) = check(NAMESPACE, "torch.load('runs/last.pt')").findings
    assert (finding.at, finding.label, finding.kind) == ("last.pt", "2.6.0", "breaks")
    assert finding.firing.what == "it holds `argparse.Namespace`"
    assert finding.advice[0] == "train.py:2 loads it."


@pytest.mark.parametrize(
    ("code", "certainty"),
    [
        ("", "certain"),
        ("torch.load(args.resume)", "certain"),
        ("from torch import load as read\nread(os.path.join(folder, 'last.pt'), 'cpu')", "certain"),
        ("torch.load(f'{folder}/last.pt')\ntorch.load(other, weights_only=False)", "certain"),
        ("torch.load(one)\ntorch.load(other, weights_only=False)", "possible"),
        ("torch.load('features.pt')", "possible"),
        ("torch.load(path, **options)", "possible"),
        ("torch.load(path, weights_only=trusted)", "possible"),
        ("load = functools.partial(torch.load, weights_only=False)", "possible"),
        ("os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'\ntorch.load(path)", "possible"),
        ("torch.serialization.add_safe_globals(classes)\ntorch.load(path)", "possible"),
        ("torch.serialization.add_safe_globals([os.PathLike])\ntorch.load(path)", "certain"),
        ("torch.serialization.add_safe_globals([argparse.Namespace])\ntorch.load(path)", None),
        ("with torch.serialization.safe_globals([argparse.Namespace]): torch.load(path)", None),
        ("torch.load(path, weights_only=False)", None),
        ("torch.load(path, pickle_module=dill)", None),
        ("P = 'last.pt'\ntorch.load(P, weights_only=False)\ntorch.load(other)", None),
        ("torch.load(path, weights_only=False)\ntorch.load(other, weights_only=True)", None),
        ("try: x = torch.load(p)\nexcept Exception: x = torch.load(p, weights_only=False)", None),
        ("if torch.__version__ < (2, 0): torch.load(path)", None),
    ],
)
def test_a_refusal_is_as_sure_as_the_way_in_which_the_project_loads(code, certainty):
    assert told(check(NAMESPACE, code)) == ([(DEFAULT, certainty)] if certainty else [])


LIGHTNING = archive(pickled({"pytorch-lightning_version": "1.5", "a": argparse.Namespace()}))


@pytest.mark.parametrize(
    ("data", "code", "certainty"),
    [
        (LIGHTNING, "torch.load(path)", "possible"),
        (LIGHTNING, "torch.load('last.pt')", "certain"),
        (archive(instance("ultralytics.nn.tasks", "DetectionModel")), "", "possible"),
    ],
    ids=["lightning", "named", "package"],
)
def test_a_file_that_a_library_may_load_is_only_possibly_refused(data, code, certainty):
    assert told(check(data, code)) == [(DEFAULT, certainty)]


def test_marking_a_class_of_lists_safe_does_not_let_it_have_items():
    data = archive(instance("logs", "History")[:-1] + b"K\x01a.")
    code = (
        "from logs import History\ntorch.serialization.add_safe_globals([History])\ntorch.load(p)"
    )
    (finding,) = check(data, code, target="2.8.0").findings
    assert (finding.firing.what, finding.guard) == ("it holds `logs.History` with items", None)


def test_what_fails_today_too_is_told_only_of_a_named_file():
    assert told(check(NAMESPACE, start="2.8.0")) == []
    assert told(check(NAMESPACE, start="2.8.0", how="named")) == [(DEFAULT, "certain")]
    assert told(check(NAMESPACE, start=None)) == [(DEFAULT, "certain")]


@pytest.mark.parametrize(
    ("data", "start", "target", "case", "label"),
    [
        (layer("activation", "GELU"), "1.8.1", "2.16.0", "gelu-reads-new-option", "1.12.0"),
        (
            archive(instance("torch.nn.modules.linear", "_LinearWithBias")),
            *("1.8.1", "1.13.1", "torch.nn.modules.linear._LinearWithBias", "1.9.0"),
        ),
        (
            archive(instance("torch.nn.modules.normalization", "RMSNorm")),
            *("2.5.1", "1.13.1", "torch.nn.modules.normalization.RMSNorm", "2.4.0"),
        ),
        (archive(b"", **{"constants.pkl": b""}), None, "2.16.0", "jit-load-is-removed", "2.16.0"),
        (old_format(pickled({"epoch": 1})), "2.8.0", "2.16.0", "load-refuses-old-format", "2.16.0"),
        (archive(pickled({"epoch": 1}, 4)), "1.13.1", "2.8.0", DEFAULT, "2.6.0"),
    ],
    ids=["attribute", "gone", "not-yet", "torchscript", "old-format", "protocol"],
)
def test_each_reason_has_its_boundary(data, start, target, case, label):
    (finding,) = check(data, start=start, target=target).findings
    assert (finding.case, finding.certainty.value) == (case, "certain")
    assert label.startswith(finding.label)
    assert finding.is_upgrade == (target != "1.13.1" or start == "1.8.1")


def test_a_named_file_that_loads_is_said_to():
    result = check(archive(pickled({"epoch": 1})), how="named")
    assert (result.findings, result.coverage.is_full) == ([], True)
    assert result.notes == ["Nothing in last.pt keeps torch 2.16.0 from loading it."]


@pytest.mark.parametrize(
    ("data", "words"),
    [(NAMESPACE[:-9], "cut short"), (b"version https://git-lfs.github.com/spec/v1\n", "git lfs")],
    ids=["cut", "pointer"],
)
def test_a_file_that_cannot_be_read_is_a_hole(data, words):
    (hole,) = check(data).coverage.holes
    assert (hole.what, words in hole.reason) == ("last.pt", True)


def test_a_path_file_is_passed_over_in_a_folder_and_refused_by_name():
    result = check(b"../src\n", name="site.pth")
    assert (result.findings, result.coverage.holes, result.coverage.compared) == ([], [], [])
    with pytest.raises(BadRequest, match=r"site\.pth is not a file that torch has saved"):
        check(b"../src\n", name="site.pth", how="named")


def test_alike_files_of_a_folder_are_one_finding():
    paths = [Path(f"epoch_{number}.pt") for number in range(3)]
    for path in paths:
        path.write_bytes(NAMESPACE)
    (finding,) = SavedCheck("1.13.1", ["2.16.0"], []).of_files(found=paths).findings
    assert (finding.at, finding.more) == ("epoch_0.pt", {"alike": ["epoch_1.pt", "epoch_2.pt"]})


def test_a_named_file_may_have_any_suffix():
    Path("checkpoint-500").write_bytes(NAMESPACE)
    Path("train").write_text("import torch\n")
    assert (is_saved_file(Path("checkpoint-500")), is_saved_file(Path("train"))) == (True, False)


@pytest.mark.parametrize("name", ["checkpoint.tar", "g_02500000", "model.pth.1", "a.ckpt-best"])
def test_a_vague_name_in_a_folder_goes_by_its_bytes(name):
    for data in (NAMESPACE, old_format(pickled({})), b"PK\3\4images/a.jpg", pickled({})):
        Path(name).write_bytes(data)
        assert may_be_saved(name) == (data in (NAMESPACE, old_format(pickled({}))))


def test_the_verdicts_agree_with_the_real_builds(oldest, newest, tmp_path):
    benchmark = runpy.run_path(str(shipped("cases").parent / "benchmarks" / "saved_files.py"))
    benchmark["make"](oldest, tmp_path)
    outcomes = list(benchmark["outcomes"](newest, tmp_path))
    assert [text for outcome, text in outcomes if outcome in benchmark["WRONG"]] == []
    for right in benchmark["RIGHT"]:
        assert sum(outcome == right for outcome, _ in outcomes) > 50


TRUSTING = "import torch\n# café\ntorch.load('mon modèle.pt', weights_only=False)\n"
CELL = {"cell_type": "code", "metadata": {}, "outputs": [], "source": f"%cd runs\n{TRUSTING}"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", TRUSTING.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.py", f"# coding: latin-1\n{TRUSTING}".encode("latin-1")),
        ("a.ipynb", json.dumps({"cells": [CELL], "metadata": {}, "nbformat": 4}).encode()),
    ],
    ids=["windows", "latin-1", "notebook"],
)
def test_a_load_is_found_however_its_source_was_saved(name, content):
    Path(name).write_bytes(content)
    (file := Path("mon modèle.pt")).write_bytes(NAMESPACE)
    (finding,) = SavedCheck("1.13.1", ["2.16.0"], [Path(name)]).of_files(found=[file]).findings
    assert finding.guard
