"""`run` and `bisect` from the command line, on stand-ins for torch."""

import json
import os
from pathlib import Path

import psutil
import pytest
from own_code import json_of, standin_pythons, write, write_project
from standins import THIS_PYTHON_ONLY, make_wheel
from support import torchmatrix

from torchmatrix.cli.main import main
from torchmatrix.usercode.launch import patience

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pythons")
    return standin_pythons(folder, "1.12.1", "1.13.1", "2.0.0", with_pytest=False)


@pytest.fixture
def two(three):
    return three[2:]


@pytest.fixture
def one(three):
    return three[:2]


def test_groups_by_range_and_gates_on_what_is_new(three):
    write("s.py", "import torch\nprint('<b>loss</b>', torch.major)")
    done = torchmatrix("run", "s.py", *three, "--fail-on", "silent", "--out", "out", expect=1)
    assert "will run 6 times" in done.stderr.splitlines()[0]
    assert "-<b>loss</b> 1\n" in done.stdout and "+<b>loss</b> 2\n" in done.stdout
    report = json.loads(Path("out/report.json").read_text())
    assert [(g["versions"], g["stdout"], g["error"]) for g in report["groups"]] == [
        (["1.12.1", "1.13.1"], "<b>loss</b> 1\n", None),
        (["2.0.0"], "<b>loss</b> 2\n", None),
    ]
    assert "&lt;b&gt;loss" in Path("out/index.html").read_text()
    torchmatrix("run", "s.py", *three[2:], "--baseline", "out/report.json")
    write("s.py", "import torch\nassert torch.major == 1, 'too new'")
    done = torchmatrix("run", "s.py", *three[2:], "--baseline", "out/report.json", expect=1)
    assert "now raises AssertionError: too new, at s.py:2" in done.stdout


def test_behaves_as_python_does(one):
    write("my code/sibling.py", "def double(x): return 2 * x")
    write("extra/sitecustomize.py", "import builtins; builtins.THEIRS = True")
    script = write(
        "my code/the script.py",
        """
        import multiprocessing, os, sys, warnings
        from sibling import double
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(double, [1, 2]), sys.argv, os.getcwd(), THEIRS, __debug__)
            warnings.warn("careful")
            sys.exit(7)
        """,
    )
    variables = os.environ | {"PYTHONOPTIMIZE": "1", "PYTHONIOENCODING": "ascii"}
    variables["PYTHONPATH"] = os.pathsep.join(["extra", os.environ.get("PYTHONPATH", "extra")])
    (group,) = json_of("run", script, *one, "--", "--json", "\u00e4 b", "--", env=variables)[
        "groups"
    ]
    arguments = [str(script), "--json", "\u00e4 b", "--"]
    assert group["stdout"] == f"[2, 4] {arguments} {Path.cwd()} True False\n"
    assert (group["exit_code"], group["warnings"]) == (7, ["UserWarning: careful"])


def test_a_script_that_differs_from_itself_is_not_called_changed(two):
    write("s.py", "import os\nprint('id', os.urandom(8).hex())")
    report = json_of("run", "s.py", *two, "--fail-on", "silent", expect=3)
    assert report["changes"] == []
    assert [found["in"] for found in report["non_deterministic"]] == ["stdout", "stdout"]
    assert json_of("run", "s.py", *two, "--ignore", "id .*")["non_deterministic"] == []


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        ("while True: print('on')", ["--timeout", "0.3"], "timed out after 0.3 s"),
        ("input()", [], "it waits for input at s.py:1"),
        ("import newer", [], "cannot read newer.py:1"),
        (
            "import os; os.mkdir('checkpoint')",
            ["--no-scratch"],
            "non-deterministic: one run exits with code 0",
        ),
    ],
)
def test_what_cannot_be_measured_says_why(one, source, options, reason):
    write("newer.py", "from the future import syntax")
    write("s.py", source)
    report = json_of("run", "s.py", *one, *options, expect=3)
    assert report["groups"] == []
    assert reason in report["not_measured"][0]["reason"]


def test_a_process_that_hangs_after_the_script_has_ended_is_run_again(one, monkeypatch, capsys):
    source = """
        import os, time
        class Stuck:
            def __del__(self, sleep=time.sleep):
                sleep(600)
        if not os.path.exists("once"):
            os.mkdir("once")
            stuck = Stuck()
        """
    write("s.py", source)
    monkeypatch.setattr(patience, "_SECONDS_TO_EXIT", 2)
    assert main(["run", "s.py", "--no-scratch", *one]) == 0
    assert "did not exit; it runs once more" in capsys.readouterr().err


def test_wild_output_is_bounded_and_harmless_and_no_child_is_left(one):
    source = """
        import os, subprocess, sys
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("children", "a").write(f"{child.pid} ")
        sys.stdout.buffer.write(b"\\xff\\x1b[2J\\n" + b"x" * 10**7 + b"\\nend\\n")
        os.abort()
        """
    write("s.py", source)
    shown = torchmatrix("run", "s.py", "--no-scratch", *one).stdout
    assert len(shown) < 2000 and "\x1b" not in shown
    for text in (r"\xff\x1b[2J", "bytes left out", "| end", "crashes (SIGABRT)"):
        assert text in shown
    for pid in map(int, Path("children").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "s.py does not exist"),
        ({"s.py": b"def"}, "s.py is not valid Python"),
        ({"s.py": "pass".encode("utf-16")}, "save it as UTF-8"),
        ({"s.py": b"", "torch.py": b""}, "not the build's own"),
    ],
)
def test_a_script_that_cannot_run_is_refused(one, files, message):
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert message in torchmatrix("run", "s.py", *one, expect=2).stderr


def test_dependencies_follow_torch_and_never_move_it(index, two):
    for version, torch in [("0.14.1", "==1.13.1"), ("0.15.1", "==2.0.0"), ("0.99", "")]:
        files = {"torchvision.py": f"version = {version!r}"}
        index.add(make_wheel("torchvision", version, files, requires=[f"torch{torch}"]))
    index.add(make_wheel("numpy", "2.0", {"numpy.py": "version = 2"}))
    index.add(make_wheel("modern", "1", requires=["torch>=2"]))
    header = '\ufeff# /// script\r\n# dependencies = ["numpy>=2"]\r\n# ///\r\n'
    source = "import numpy, torchvision\r\nprint(numpy.version, torchvision.version)\r\n"
    Path("s.py").write_bytes((header + source).encode())
    Path("r.txt").write_bytes("torch==2.0.0\r\ntorchvision==0.15.1\r\n".encode("utf-16"))
    groups = json_of("run", "s.py", "-r", "r.txt", *two)["groups"]
    assert [group["stdout"] for group in groups] == ["2 0.14.1\n", "2 0.15.1\n"]
    (gap,) = json_of("run", "s.py", "--with", "modern", *two, expect=3)["not_measured"]
    assert gap["version"] == "1.13.1" and "torch>=2" in gap["reason"]


def test_a_command_of_a_dependency_runs_on_the_build_at_hand(index, two):
    files = {"tool.py": "import torch\ndef main(): print(torch.major)"}
    files["tool-1.dist-info/entry_points.txt"] = "[console_scripts]\ntool = tool:main"
    index.add(make_wheel("tool", "1", files))
    write("s.py", "import subprocess\nsubprocess.run(['tool'])")
    groups = json_of("run", "s.py", "--with", "tool", *two)["groups"]
    assert [group["stdout"] for group in groups] == ["1\n", "2\n"]


def test_a_local_project_never_goes_stale(index, one):
    index.add(make_wheel("helper", "1", {"helper.py": "value = 'second'"}))
    write("s.py", "import mine\nprint(mine.value)")
    for source, needs in [("value = 'first'", []), ("from helper import value", ["helper"])]:
        write_project("my project", f"dependencies = {needs}")
        write("my project/src/mine.py", source)
        (group,) = json_of("run", "s.py", "--with", "./my project", *one)["groups"]
        assert group["stdout"] == ("second\n" if needs else "first\n")


def test_a_build_has_the_packaging_that_old_torch_imports_undeclared(index):
    files = {"torch/__init__.py": "", "torch/version.py": "__version__ = '2.1.2'"}
    index.add(make_wheel("torch", "2.1.2", files, tag=THIS_PYTHON_ONLY))
    write("s.py", "import packaging")
    assert json_of("run", "s.py")["groups"][0]["error"] is None


def test_the_python_honours_requires_python(index):
    index.add_torch("2.0.0")
    write("s.py", "# /// script\n# requires-python = '>=3.99'\n# ///")
    assert "and Python >=3.99" in torchmatrix("run", "s.py", expect=3).stderr


def test_bisect_skips_what_will_not_install_and_writes_a_bug_report(index):
    index.add_torch("1.13.0", "1.13.1", code="major = 1")
    index.add_torch("2.0.0", code="raise ImportError('broken')")
    index.add_torch("2.0.1", code="major = 2")
    write("s.py", "import torch\nprint(torch.major, '```')")
    report = json_of("bisect", "s.py", "--torch", "1.13.0,2.0.1", "--out", "out")
    assert (report["before"], report["after"], report["exact"]) == ("1.13.1", "2.0.1", False)
    assert [skipped["version"] for skipped in report["not_measured"]] == ["2.0.0"]
    assert "````text\n2 ```\n" in report["markdown"]
    assert "import torch" not in report["markdown"]
    assert "Skipped 2.0.0" in Path("out/index.html").read_text()


def test_bisect_tells_of_a_further_boundary_and_can_go_by_exit_code(three):
    write("s.py", "import torch\nprint(torch.__version__[2:4])\nassert torch.major == 1")
    shown = torchmatrix("bisect", "s.py", *three).stdout
    assert "between torch 1.12.1 and 1.13.1" in shown and "more than one boundary" in shown
    report = json_of("bisect", "s.py", "--by", "exit-code", *three)
    assert (report["before"], report["after"], report["exact"]) == ("1.13.1", "2.0.0", True)
