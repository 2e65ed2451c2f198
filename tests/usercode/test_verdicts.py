"""A verdict and an exit code claim only what was compared."""

# ruff: noqa: E501

import json
import os
import subprocess
from pathlib import Path

import pytest
from own_code import json_of, standin_pythons, write
from support import COMMAND, torchmatrix, write_cases

from torchmatrix.cli.main import main
from torchmatrix.usercode.error_text import essence
from torchmatrix.usercode.launch import capture
from torchmatrix.usercode.launch.runner import Runner

pytestmark = pytest.mark.usefixtures("cache")
GATE = ("--fail-on", "silent,breaks")


@pytest.fixture(scope="module")
def pythons(tmp_path_factory):
    return standin_pythons(tmp_path_factory.mktemp("pythons"), "1.13.1", "2.0.0")


@pytest.fixture
def two(pythons, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return pythons


def last_line(done):
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("source", ["import absent", "raise SystemExit(4)"])
def test_a_script_that_fails_everywhere_passes_no_gate(two, source):
    write("s.py", source)
    assert last_line(torchmatrix("run", "s.py", *two)).startswith("Nothing was compared.")
    assert not json_of("run", "s.py", *two, *GATE, expect=3)["coverage"]["full"]
    assert "Not compared" in last_line(torchmatrix("bisect", "s.py", *two, *GATE, expect=3))
    assert last_line(torchmatrix("run", "s.py", *two, *GATE, "--expect-error")) == "No changes."


def test_one_build_passes_no_gate(two):
    write("s.py", "print(1)")
    assert "two measured builds" in last_line(torchmatrix("run", "s.py", *two[:2], *GATE, expect=3))
    assert "No changes" not in torchmatrix("diff", "2.0", "2.0", *GATE, expect=3).stdout


def test_cases_that_never_ran_pass_no_gate_and_a_gpu_case_is_no_hole(two):
    gpu = "@case('G', only_on='cuda')\ndef test_gpu(observe): pass\n"
    write_cases(Path("c/test_it.py"), gpu + "def test_slip(observe): import absent")
    done = torchmatrix("matrix", "--cases", "c", *two, *GATE, expect=3)
    assert "No changes" not in done.stdout and "Not compared: " in last_line(done)
    write_cases(Path("c/test_it.py"), gpu + "def test_fine(observe): observe('x')")
    assert "No changes." in torchmatrix("matrix", "--cases", "c", *two, *GATE).stdout


def test_bisect_says_which_end_it_dropped(index):
    index.add_torch("1.13.0", "1.13.1")
    index.add_torch("2.0.0", code="raise ImportError('broken')")
    write("s.py", "import torch")
    done = torchmatrix("bisect", "s.py", "--torch", "1.13.0,2.0.0", *GATE, expect=3)
    assert last_line(done).startswith("Not compared: the end 2.0.0")


def test_output_past_the_limit_is_a_hole(two, monkeypatch, capsys):
    write("s.py", "import torch\nfor n in range(30000): print(n, n == 9000 and torch.major)")
    monkeypatch.setattr(capture, "MOST_COMPARED", 10_000)
    assert main(["run", "s.py", *two, *GATE]) == 3
    assert "the middle of stdout" in capsys.readouterr().out.splitlines()[-1]


def test_a_closed_pipe_keeps_the_exit_code():
    command = [*COMMAND, "diff", "1.8", "2.16", "--all", *GATE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait() == 1


def test_runs_are_seeded_unless_the_user_opts_out_or_seeds_them(two):
    source = """
        import random
        print({"encoder", "decoder", "head", "embedding"}, random.random())
        random.seed(7)
        print(random.random())
        """
    write("s.py", source)
    (group,) = json_of("run", "s.py", *two, *GATE)["groups"]
    assert group["stdout"].endswith("0.32383276483316237\n")
    assert json_of("run", "s.py", *two, *GATE, "--no-seed", expect=3)["non_deterministic"]


def test_two_unseeded_runs_that_agree_by_chance_make_no_change(two, tmp_path_factory):
    draws = write(tmp_path_factory.mktemp("draws") / "left", "aabba")
    source = f"""
        import pathlib
        draws = pathlib.Path({str(draws)!r})
        print("the class is", draws.read_text()[0])
        draws.write_text(draws.read_text()[1:] + "b")
        """
    options = ["--no-seed", "--no-scratch"]
    report = json_of("run", write("s.py", source), *two, *GATE, *options, expect=3)
    assert report["non_deterministic"] and not report["changes"]
    write("s.py", "import torch; print(torch.major)")
    assert json_of("run", "s.py", *two, *GATE, *options, expect=1)["coverage"]["full"]


def test_numpy_and_torch_are_seeded_and_torchs_own_logs_are_left_out(oldest):
    source = """
        import logging, os, numpy, torch
        print(numpy.random.rand(), numpy.random.default_rng().random(), torch.rand(1).item())
        logging.basicConfig(level=logging.INFO)
        logging.getLogger("torch.mine").info("mine")
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        os._exit(0)
        """
    report = json_of(
        "run",
        write("s.py", source),
        "--python",
        oldest.python,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert (report["non_deterministic"], report["groups"][0]["stderr"]) == (
        [],
        "INFO:torch.mine:mine\n",
    )
    assert report["coverage"]["left_out"][0]["what"] == "torch's own log lines"


def test_a_line_is_the_users_however_it_looks(two):
    write("s.py", "import torch\nprint('[W1226 10:00:00.1 reducer.cpp:12] left', torch.major)")
    torchmatrix("run", "s.py", *two, *GATE, expect=1)


def test_one_change_does_not_hide_another_kind_and_a_warning_has_its_line(two):
    source = """
        import logging, torch, warnings
        logging.captureWarnings(True)
        print("loss", torch.major)
        if torch.major == 2:
            warnings.warn("`torch.cpu.amp.autocast(args...)` is deprecated.", FutureWarning)
            raise ValueError
        """
    write("s.py", source)
    torchmatrix("run", "s.py", *two, "--fail-on", "silent", expect=1)
    done = torchmatrix("run", "s.py", *two, "--fail-on", "warning", expect=1)
    assert "is deprecated, at s.py:5" in done.stdout


def test_a_baseline_accepts_that_change_and_no_other(two):
    first = "import torch\nprint('loss', torch.major / 3)\n"
    torchmatrix("run", write("s.py", first).resolve(), *two, "--out", "known")
    gated = ["run", "s.py", *two, "--baseline", "known"]
    write("s.py", f"# moved down\nprint('start')\n{first}")
    torchmatrix(*gated)
    write("s.py", f"{first}print('norm', torch.major)")
    torchmatrix(*gated, expect=1)
    write("s.py", first.replace("/ 3", "** 3 / 3"))
    torchmatrix(*gated, expect=1)
    write("s.py", first.replace("/ 3", "/ 3.0002"))
    torchmatrix(*gated, expect=1)


def test_a_baseline_accepts_that_error_and_no_other(two):
    torchmatrix("run", write("s.py", "import torch\nassert torch.major == 1"), *two, "--out", "k")
    write("s.py", "import torch\n\n\nassert torch.major == 1")
    torchmatrix("run", "./s.py", *two, "--baseline", "k")
    write("s.py", "import torch\nassert torch.major < 2\nassert torch.major == 1")
    torchmatrix("run", "s.py", *two, "--baseline", "k", expect=1)


def test_out_keeps_the_baseline_and_an_interrupted_run_keeps_the_last_report(two, monkeypatch):
    torchmatrix("run", write("s.py", "import torch"), *two, "--out", "out")
    known = Path("out/report.json").read_bytes()
    write("s.py", "import torch\nprint(torch.major)")
    torchmatrix("run", "s.py", *two, "--out", "out", "--baseline", "out/report.json", expect=1)
    assert json.loads(Path("out/new/report.json").read_bytes())["changes"]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "rule_out_python", interrupt)
    assert main(["run", "s.py", *two, "--out", "out"]) == 130
    assert Path("out/interrupted/report.json").exists()
    assert Path("out/report.json").read_bytes() == known


def test_a_trace_that_is_interrupted_is_a_hole(two, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("torchmatrix.usercode.script.findings.investigate", interrupt)
    assert main(["run", str(write("s.py", "print(1)")), *two, "--trace"]) == 130
    assert "the trace (the run was interrupted)" in capsys.readouterr().out.splitlines()[-1]


def test_what_matrix_wrote_outlives_report_and_run(two):
    write_cases(Path("c/test_it.py"), "def test_it(observe): observe('x')")
    torchmatrix("matrix", "--cases", "c", *two)
    out = Path("torchmatrix-report")
    page = (out / "index.html").read_bytes()
    assert "stored" in torchmatrix("report", "-k", "what_zero_grad_leaves").stdout
    assert (out / "index.html").read_bytes() == page
    torchmatrix("run", write("s.py", "pass"), *two, "--out", out)
    assert len(list(out.glob("results/*.json"))) == 2


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["run", "s.py", "--ignore", "absent"], "--ignore 'absent'"),
        (["run", "s.py", "--source", "pypi"], "--source"),
        (["run", "s.py", "--fail-on", "added,silent"], "--fail-on added"),
        (["bisect", "s.py", "--jobs", "2"], "--jobs"),
        (["bisect", "s.py", "--by", "exit-code", "--ignore", "1"], "--ignore"),
        (["bisect", "s.py", "--by", "exit-code", "--fail-on", "silent,breaks"], "--fail-on silent"),
    ],
)
def test_an_option_with_no_effect_is_named(two, arguments, option):
    write("s.py", "print(1)")
    done = torchmatrix(*arguments, *two)
    assert f"{option} has no effect" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("@pytest.mark.skip\ndef test_it(): pass", [], "all tests were skipped"),
        ("def test_it(): assert torch.major == 3", [], "each fails on every build"),
        ("import absent", [], "no build collects it"),
        ("", [], "ran no tests"),
        ("def test_a(): pass\n@pytest.mark.parametrize('n', [torch.major])\ndef test_b(n): assert n == 1", [], "the one build that runs it"),
        ("def test_a(): pass\ndef test_b(request): request.session.shouldstop = 'enough'\ndef test_c(): pass", [], "not measured"),
        ("def test_it(): pass", ["-p", "no:warnings", "--fail-on", "warning"], "no:warnings"),
    ],
)  # fmt: skip
def test_a_suite_that_was_not_compared_passes_no_gate(two, source, options, said):
    write("test_a.py", f"import pytest, torch\n{source}")
    done = torchmatrix("test", *two, "--fail-on", "breaks", *options, expect=3)
    assert said in done.stdout + done.stderr and "No changes" not in done.stdout


def test_a_gate_that_cannot_fire_says_so_and_does_not_pass(two):
    write("test_a.py", "def test_it(): pass")
    done = torchmatrix("test", *two, "--fail-on", "silent", expect=3)
    assert "--fail-on silent has no effect" in done.stderr
    assert "running 1 test" in done.stderr


def test_a_strict_xfail_that_starts_to_pass_is_a_break(two):
    source = """
        import pytest, torch
        def test_fine(): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): assert torch.major == 2
        @pytest.mark.xfail(torch.major == 2, reason="known")
        def test_known(): assert torch.major == 1
        """
    write("test_a.py", source)
    (change,) = json_of("test", *two, "--fail-on", "breaks", expect=1)["changes"]
    assert (change["case"], change["kind"]) == ("test_a.py::test_strict", "breaks")


def test_neither_order_nor_x_hides_a_break(two):
    source = """
        import torch
        left = []
        def test_always(): assert False
        def test_leaves(): left.append(torch.major)
        def test_reads(): assert 2 not in left
        """
    write("test_a.py", source)
    report = json_of("test", *two, "-x", "--fail-on", "breaks", expect=1)
    assert [change["case"] for change in report["changes"]] == ["test_a.py::test_reads"]
    assert report["flaky"] == []


@pytest.mark.parametrize("command", [["run", "test_a.py"], ["test"]])
def test_a_new_warning_is_not_taken_for_a_rewording_of_one_that_stays(two, command):
    source = """
        import torch, warnings
        def test_it():
            for name in ["cholesky", "symeig"][: torch.major]:
                warnings.warn(f"{name} is deprecated and will be removed in a future release")
        __name__ == "__main__" and test_it()
        """
    write("test_a.py", source)
    (change,) = json_of(*command, *two, "--fail-on", "warning", expect=1)["changes"]
    assert change["sentence"].startswith("now warns UserWarning: symeig is deprecated")
    write("test_a.py", source.replace("[: torch.major]", "[torch.major - 1 :][:1]"))
    torchmatrix(*command, *two, "--fail-on", "warning")


def test_a_new_warning_is_seen_though_the_process_will_not_end(two):
    source = """
        import threading, time, torch, warnings
        def test_it():
            if torch.major == 2:
                warnings.warn("this will go", FutureWarning)
                threading.Thread(target=time.sleep, args=(600,)).start()
        """
    write("test_a.py", source)
    (change,) = json_of("test", *two, "--fail-on", "warning", expect=1)["changes"]
    assert change["sentence"] == "now warns FutureWarning: this will go, at test_a.py:4"


@pytest.mark.parametrize(
    ("error", "useful"),
    [
        ("Load failed. " + "Some advice. " * 99 + "\nUnpickler error: no Namespace. Ask us.", "no Namespace"),
        ("Not close!\n\nMismatched elements: 1 / 4\nGreatest difference: 0.5", "difference: 0.5"),
        ("a variable " + "long " * 40 + "is output 0 of Relu, at version 1. Hint: look", "of Relu"),
    ],
)  # fmt: skip
def test_a_shortened_error_keeps_its_useful_part(error, useful):
    assert useful in essence(error) and "advice" not in essence(error)
