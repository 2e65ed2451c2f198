"""macOS and Windows, simulated. These show the way that the code takes, and nothing more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from browser import find_browser
from own_code import write
from packaging.version import Version
from support import ROOT, cells, torchmatrix, write_cases

from torchmatrix.environments.pins import pins_for
from torchmatrix.probe.plan import probe_command
from torchmatrix.usercode.launch.commands import write_installers
from torchmatrix.usercode.launch.programs import Command

# No `torch.distributed`, and no permission to list any folder above the cases.
RESTRICTED = """
import os, pathlib, sys
distributed = sys.modules["torch.distributed"] = type(sys)("torch.distributed")
distributed.is_available = lambda: False

def scandir(path, scandir=os.scandir):
    if path in pathlib.Path({cases!r}).parents:
        raise PermissionError(13, "Permission denied", path)
    return scandir(path)

os.scandir = scandir
"""


def test_windows_keeps_numpy_1_for_longer(monkeypatch):
    def with_numpy_1(platform):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            versions = ("2.2.2", "2.3.0", "2.4.0", "2.4.1")
            return [version for version in versions if "numpy<2" in pins_for(Version(version))]

    assert with_numpy_1("win32") == ["2.2.2", "2.3.0", "2.4.0"]
    assert with_numpy_1("linux") == with_numpy_1("darwin") == ["2.2.2"]


def test_on_windows_cmd_reads_a_command_and_finds_installers_that_do_nothing(tmp_path, monkeypatch):
    command = Command("python train.py")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "which", lambda name: f"C:/{name}.exe")
        patch.setattr(sys, "platform", "win32")
        patch.setenv("COMSPEC", "cmd.exe")
        started = command.start(["a b"], tmp_path)
        write_installers(tmp_path / "installers")
    assert (started.shell, started.flag) == ("cmd.exe", "/c")
    assert Path(started.line).read_text() == '@python train.py "a b"\n'
    assert "pip.exe" not in (tmp_path / "installers/pip.cmd").read_text()
    conda = (tmp_path / "installers/conda.cmd").read_text()
    assert conda.index('=="install" goto skip') < conda.index('call "C:/conda.exe"')


@pytest.mark.linux
@pytest.mark.parametrize("cache_of_tools", ["/opt/hostedtoolcache", "/__w/_tool"])
def test_the_action_finds_libpython_in_a_container(cache_of_tools):
    python = f"{cache_of_tools}/Python/3.11.9/x64/bin/python"
    steps = yaml.safe_load((ROOT / "action.yml").read_bytes())["runs"]["steps"]
    for script in (step["run"] for step in steps if "run" in step):
        start = f'{script.partition("esac")[0]}esac; echo "$LD_LIBRARY_PATH"'
        variables = os.environ | {"HOST_PYTHON": python, "LD_LIBRARY_PATH": "/mine"}
        found = subprocess.check_output(["bash", "-c", start], env=variables, text=True).strip()
        ours = [] if "hosted" in python else [f"{cache_of_tools}/Python/3.11.9/x64/lib"]
        assert list(map(os.path.normpath, found.split(":"))) == ["/mine", *ours]


def test_no_case_uses_the_store_that_windows_lacks():
    assert [p.name for p in ROOT.glob("cases/*/*.py") if b"HashStore(" in p.read_bytes()] == []


def test_the_probe_reads_a_real_file_and_no_null_device():
    command = probe_command("python", [], ROOT)
    assert Path(command[command.index("-c") + 1]).is_file()


def test_a_build_without_distributed_under_a_folder_that_cannot_be_listed(index, tmp_path):
    index.add_torch("2.4.0", code=RESTRICTED.format(cases=str(tmp_path.resolve() / "cases")))
    source = """
        import torch.distributed as dist

        def test_group(observe): dist.init_process_group()
        def test_plain(observe): observe("ran")
    """
    write_cases(tmp_path / "cases" / "test_it.py", source)
    source = "from torch.distributed import Join\ndef test_join(observe): Join"
    write_cases(tmp_path / "cases" / "test_import.py", source)
    torchmatrix("matrix", "--cases", "cases", "--out", "out")
    assert {name: cell.get("reason") for name, cell in cells("out")["2.4.0"].items()} == {
        "group": "this build has no torch.distributed",
        "join": "this build has no torch.distributed",
        "plain": None,
    }


@pytest.mark.linux
def test_chrome_is_found_where_windows_installs_it(tmp_path, monkeypatch):
    chrome = write(tmp_path / "Google/Chrome/Application/chrome.exe", "")
    chrome.chmod(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))
    assert Path(find_browser()) == chrome


@pytest.mark.linux
def test_the_action_finds_its_programs_on_windows(tmp_path):
    for name in ("python", "torchmatrix"):
        script = f'#!/bin/sh\necho {name} "$1" >> {tmp_path}/ran'
        write(tmp_path / "torchmatrix" / "Scripts" / name, script).chmod(0o755)
    variables = {"RUNNER_OS": "Windows", "RUNNER_TEMP": str(tmp_path), "HOST_PYTHON": "true"}
    variables |= dict.fromkeys(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"], os.devnull)
    for step in yaml.safe_load((ROOT / "action.yml").read_bytes())["runs"]["steps"]:
        command = ["bash", "-eo", "pipefail", "-c", step.get("run", "")]
        subprocess.run(command, env=os.environ | variables, check=True)
    ran = (tmp_path / "ran").read_text().splitlines()
    assert ran == ["python -m", "python -X", "torchmatrix test"]
