"""The files that a run writes are compared, and their names and times are not."""

# ruff: noqa: E501

import base64
import json
import struct
import subprocess
from pathlib import Path

import pytest
from own_code import change_between, json_of, made_up_run, standin_pythons, write

from torchmatrix.probe.saved.arrays import numbers_in
from torchmatrix.probe.saved.listing import contents
from torchmatrix.usercode.launch.results import InPlace, Result, is_result
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.file_names import FileNames
from torchmatrix.usercode.runs.reading import read_results
from torchmatrix.usercode.runs.values import differences
from torchmatrix.usercode.runs.written import Values, Written

pytestmark = pytest.mark.usefixtures("cache")
GATE = ("--fail-on", "silent,breaks")


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pythons")
    return standin_pythons(folder, "1.13.1", "2.0.0", with_pytest=False)


def values(*numbers, dtype="float64", code="d", is_setting=False, shape=None):
    data = struct.pack(f"<{len(numbers)}{code}", *numbers)
    shape = (len(numbers),) if shape is None else shape
    return Values(dtype, shape, 1, data, hash(data), is_setting)


def writing(version, files, again=None):
    def written(texts):
        return {name: Written((0, hash(text)), text) for name, text in texts.items()}

    run = made_up_run(version, "", "", files=written(files))
    run.repeat.files = written(again or files)
    return run


def test_files_fail_a_gate_until_a_baseline_accepts_them_and_unread_bytes_pass_none(two):
    source = """
        import os, pickle, tempfile, time, torch
        class Mine: pass
        mine = Mine()
        mine.weights, mine.saved_at = [0.5, torch.major * 1.0], time.time()
        folder = f"outputs/{time.time_ns()}"
        os.makedirs(folder)
        pickle.dump(mine, open(f"{folder}/state.pkl", "wb"))
        open(f"{folder}/log.txt", "w").write(f"took {torch.major}.5s on {torch.__version__}, loss 0.5")
        open("plot.png", "wb").write(bytes([0, torch.major]))
        open(f"events.out.tfevents.{torch.major}", "w").close()
        tempfile.mkstemp(".txt")
        torch.major == 2 and open("only.txt", "w").close()
        print(torch.major)
        """
    write("s.py", source)
    report = json_of("run", "s.py", *two, *GATE, expect=1)
    (change,) = report["changes"]
    assert change["sentence"] == "stdout, only.txt and outputs/*/state.pkl differ"
    assert change["diff"][2:] == [
        "+[file only.txt] is written",
        "-[file outputs/*/state.pkl] weights[1] = 1.000000",
        "+[file outputs/*/state.pkl] weights[1] = 2.000000",
    ]
    assert [one["what"] for one in report["coverage"]["not_compared"]] == ["plot.png"]

    accepting = ["run", "s.py", *two, *GATE, "--baseline", "b.json", "--ignore-file", "*.png"]
    write("b.json", json.dumps(report))
    assert json_of(*accepting)["coverage"]["full"]
    change["diff"], change["files"] = change["diff"][:2], []
    write("b.json", json.dumps(report))
    json_of(*accepting, expect=1)
    del change["files"]  # as it was written before files were compared
    write("b.json", json.dumps(report))
    json_of(*accepting)


@pytest.mark.parametrize("how", [["--no-scratch"], ["--allow-write", "out"]])
def test_files_written_in_place_are_compared_by_what_each_run_added(two, how):
    write("out/log.csv", "from last week\n")
    source = """
        import torch
        open("out/log.csv", "a").write("loss,0.5\\n")
        open("out/result.txt", "w").write(str(torch.major))
        """
    report = json_of("run", write("s.py", source), *two, *how)
    assert [change["files"] for change in report["changes"]] == [["out/result.txt"]]
    assert report["coverage"]["full"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_however_it_was_saved(encoding, tmp_path):
    text, binary = tmp_path / "log.csv", tmp_path / "raw"
    text.write_bytes("café,0.5\r\n".encode(encoding))
    binary.write_bytes(b"header \x89\x01")
    found = read_results([Result(path, path) for path in (text, binary)], None, tmp_path)
    assert found["log.csv"].text.startswith("caf") and found["log.csv"].text.endswith(",0.5\r\n")
    assert found["raw"].text is None


def test_a_file_that_no_run_touched_is_not_written(tmp_path):
    write(tmp_path / "old.txt", "1")
    before = InPlace([tmp_path])
    write(tmp_path / "new.txt", "2")
    assert [result.path.name for result in before.written()] == ["new.txt"]


def test_caches_and_temporary_files_are_no_results():
    home = Path("/tmp/.hidden/project")
    kept = [".runs/metrics.db", "a.csv", "out/cached_scores.csv", "/data/out/model.pt", "plot.png"]
    dropped = ["data/cache/x.pt", "x/__pycache__/a.pyc", "o/.hydra/config.yaml", "/tmp/tmpab12cd_4/x.pt", "/tmp/x.so", "/data/.tool/x.json", "wandb/a.log"]  # fmt: skip
    assert [name for name in kept + dropped if is_result(home / name, [home])] == kept


@pytest.mark.parametrize(
    "names",
    [
        ["outputs/2026-01-31/23-59-58/a.log"] * 2 + ["outputs/2026-02-01/00-00-03/a.log"] * 2,
        ["run_20260131-1259.csv"] * 2 + ["run_20260131-1300.csv"] * 2,
        [f"lightning_logs/version_{n}/metrics.csv" for n in (0, 0, 1, 1)],
        [f"runs/{name}/a.csv" for name in ("calm-sun", "red-owl", "exp", "x7")],
    ],
)
def test_a_name_with_a_time_or_an_id_is_one_name_and_the_file_still_counts(names):
    def runs(loss):
        return (
            writing("1.13.1", {names[0]: "0.5"}, {names[1]: "0.5"}),
            writing("2.0.0", {names[2]: loss}, {names[3]: loss}),
        )

    assert change_between(*runs("0.5")) is None
    assert change_between(*runs("0.7")).kind == "silent"


def test_a_result_in_a_name_counts():
    names = FileNames([(["epoch=3-loss=0.25.ckpt"],) * 2, (["epoch=4-loss=0.25.ckpt"],) * 2])
    assert list(names.renamed({"epoch=4-loss=0.25.ckpt": 1})) == ["epoch=4-loss=0.25.ckpt"]


def test_a_result_that_varies_on_one_build_is_no_change():
    old, new = writing("1.13.1", {"a": "loss 0.1"}, {"a": "loss 0.2"}), writing("2.0.0", {"a": "loss 0.3"})  # fmt: skip
    assert change_between(old, new) is None
    assert Rules([old, new]).varying_results


def test_each_value_is_judged_on_its_own_scale_and_a_setting_may_be_new():
    def differing(old, new):
        return [found[1:] for found in differences(old, new)]

    nan, integer = float("nan"), {"dtype": "int64", "code": "q"}
    assert not differing({"w": values(1e9, 1.0, nan)}, {"w": values(1e9 + 1, 1 + 1e-7, nan)})
    assert differing({"w": values(1e9, 1.0)}, {"w": values(1e9, nan)}) == [("[1] = 1.000000", "[1] = nan")]  # fmt: skip
    assert differing({"n": values(10**7, **integer)}, {"n": values(10**7 + 1, **integer)})
    assert not differing({"step": values(3, shape=(), **integer)}, {"step": values(3.0, shape=())})
    assert not differing({}, {"fused": values(0, is_setting=True)})
    assert differing({"eps": values(1e-8, is_setting=True)}, {"eps": values(1e-9, is_setting=True)})
    assert differing({}, {"bias": values(0)}) == [(None, " is float64 of shape [1]")]


def test_real_files_are_read_by_value_and_none_of_their_code_runs(oldest, tmp_path):
    source = """
        import os, numpy, torch
        class Trap:
            def __reduce__(self): return os.mkdir, ("sprung",)
        class Net(torch.nn.Module): pass
        table, net = torch.arange(6.0).view(2, 3).t(), Net()
        net.w = torch.nn.Parameter(table)
        torch.save({"net": net, "trap": Trap()}, "net.pt")
        torch.save(table.bfloat16(), "old.pt", _use_new_zipfile_serialization=False)
        torch.save(table.numpy(), "numpy.pt")
        numpy.save("a.npy", table.half().numpy())
        numpy.savez_compressed("a.npz", x=table.long().numpy())
        torch.save(torch.arange(10_000), "large.pt")
        """
    subprocess.run([oldest.python, write(tmp_path / "s.py", source)], cwd=tmp_path, env=oldest.variables(), check=True)  # fmt: skip
    header = json.dumps({"x": {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]}}).encode()
    data = struct.pack("<6f", 0, 3, 1, 4, 2, 5)
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)

    def read(name, key):
        array = contents(tmp_path / name, 1000)["arrays"][key]
        return array["shape"], list(numbers_in(base64.b64decode(array["data"]), array["dtype"]))

    files = {"net.pt": "net._parameters.w", "old.pt": "", "numpy.pt": "", "a.npy": "", "a.npz": "x", "a.safetensors": "x"}  # fmt: skip
    for name, key in files.items():
        assert read(name, key) == ([3, 2], [0, 3, 1, 4, 2, 5]), name
    assert read("large.pt", "") == ([10_000], list(range(0, 10_000, 11)))
    assert not Path("sprung").exists()
