"""Each run is made to fill every list, since an empty one shows no fields."""

import json
from pathlib import Path

import pytest
from own_code import json_of, write
from pins import assert_kept, broken_standin, fields, lenient_standin, standin_with
from standins import PYTHON
from support import NEWEST, OLDEST, torchmatrix


def stored(path):
    return json.loads(Path(path).read_bytes())


def assert_printed_and_stored(name, printed, path):
    assert_kept(name, fields(printed))
    assert_kept(name, fields(stored(path)))


def test_builds(index, two):
    index.add_torch("2.4.0")
    index.add_torch("2.5.0", tag="cp311-cp311-no_such_platform")
    found = json_of("builds", "--torch", "all", "--python-version", PYTHON, *two)
    assert_kept("json/builds", fields(found))


def test_diff():
    assert_kept("json/diff", fields(json_of("diff", "1.8.1", "2.16.0")))


def test_matrix(written, two, tmp_path):
    twin = standin_with(tmp_path, "2.0.1", "major = 3")
    broken = broken_standin(tmp_path, "2.1.0")
    torchmatrix("matrix", "--cases", "cases", *two, *twin, *broken, "--out", "out", expect=3)
    assert_kept("json/matrix-report", fields(stored("out/report.json")))

    results = [stored(path) for path in Path("out/results").glob("*.json")]
    assert_kept("json/results", (field for found in results for field in fields(found)))


def test_run(written, three, tmp_path):
    unsteady = "import os, sys; print(int(os.urandom(4).hex(), 16) / 7, file=sys.stderr)"
    more = standin_with(tmp_path, "3.1.0", unsteady)
    more += [*standin_with(tmp_path, "3.2.0", "input()"), "--ignore", "absent"]
    found = json_of("run", "script.py", *three, *more, "--jobs", 2, "--out", "out", expect=3)
    assert_printed_and_stored("json/run", found, "out/report.json")
    assert Path("out/index.html").is_file()


def test_run_with_trace(oldest, newest, tmp_path):
    """Only real torch has a trace that diverges, and a case of the corpus to go with it."""
    source = """
        import os, runpy, torch

        library = runpy.run_path("site-packages/library.py")
        torch.manual_seed(0)
        layer = torch.nn.Linear(2, 1)
        layer.register_full_backward_hook(lambda *_: print("hook", flush=True))
        loss = layer(torch.ones(1, 2)).sum()
        loss = loss + torch.nn.Sequential(library["Noise"]())(torch.zeros(4)).sum()
        loss = loss + torch.nn.init.trunc_normal_(torch.empty(4)).sum()
        loss.backward()
        kept = layer.weight.relu()
        kept.add_(1).sum().backward()
        os._exit(0)  # after a backward, 1.8 now and then hangs as it exits
        """
    library = """
        import torch

        class Noise(torch.nn.Module):
            def forward(self, x):
                return torch.nn.init.trunc_normal_(x)
        """
    write(tmp_path / "site-packages" / "library.py", library)
    script = write(tmp_path / "train.py", source)
    builds = ["--torch", f"{OLDEST},{NEWEST}", "--jobs", 2]
    found = json_of("run", "--trace", script, *builds, "--out", "out", cwd=tmp_path)
    assert_kept("json/run-trace", fields(found))


def test_bisect(written, three, tmp_path):
    unmeasured = standin_with(tmp_path, "1.14.0", "input()")
    found = json_of("bisect", "script.py", *three, *unmeasured, "--out", "out")
    assert_printed_and_stored("json/bisect", found, "out/report.json")
    assert Path("out/index.html").is_file()


def test_test(written, two, tmp_path):
    write("test_failing.py", "def test_failing(): assert False")
    arguments = [*two, *broken_standin(tmp_path, "2.1.0"), "--out", "out", "--junit-xml", "it.xml"]
    arguments += ["test_their_suite.py", "test_failing.py"]
    found = json_of("test", "--no-project", "--jobs", 2, *arguments, expect=1)
    assert_printed_and_stored("json/test", found, "out/report.json")
    assert Path("out/index.html").is_file() and Path("it.xml").is_file()


def test_test_where_all_pass(written, two):
    found = json_of("test", "--no-project", *two[:2], "test_their_suite.py")
    assert_kept("json/test-suggestion", fields(found))


@pytest.mark.linux
def test_explore(cache, tmp_path):
    builds = lenient_standin(tmp_path, "1.13.1") + lenient_standin(tmp_path, "2.0.1", "no way")
    builds += broken_standin(tmp_path, "2.1.0")
    found = json_of("explore", *builds, "--programs", 5, "--all", "--out", "out", expect=3)
    assert_printed_and_stored("json/explore", found, "out/findings.json")
    assert list(Path("out").glob("test_explored_*.py"))


@pytest.mark.slow
def test_a_known_finding_of_explore(oldest, newest):
    """It takes a trigger to know one, and so a real torch."""
    found = json_of("explore", "--torch", f"{OLDEST},{NEWEST}", "--programs", 40, "--all")
    assert_kept("json/explore-known", fields(found))


@pytest.mark.linux
def test_sweep(oldest, newest, tmp_path):
    builds = ["--python", oldest.python, "--python", newest.python, "--only", "calls"]
    found = json_of("explore", "--sweep", *builds, "--all", "--out", tmp_path / "out")
    assert_printed_and_stored("json/sweep", found, tmp_path / "out/sweep.json")


def test_check(oldest, tmp_path):
    source = """
        import torch

        kept = torch.ones(1, requires_grad=True).relu()
        accepted = torch.ones(1, requires_grad=True).relu()  # torchmatrix: accept
        silenced = torch.ones(1, requires_grad=True).relu() if torch.__version__ < "1.9" else kept
        (kept.add_(1) + accepted.add_(1) + silenced.add_(1)).backward()
        raise ValueError
        """
    write(tmp_path / "train.py", source)
    arguments = ["train.py", "--python", oldest.python, "--out", "out"]
    found = json_of("check", *arguments, cwd=tmp_path, expect=3)
    assert_printed_and_stored("json/check", found, tmp_path / "out" / "report.json")
