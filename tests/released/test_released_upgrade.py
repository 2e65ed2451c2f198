"""The fields of `upgrade --json`. Its `changes` are those of `run --trace`."""

from own_code import json_of, standin_pythons, write
from pins import assert_kept, fields


def test_upgrade(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("requirements.txt", "torch==1.13.1\n")
    write("poetry.lock", '[[package]]\nname = "torch"\nversion = "1.13.1"\n')
    builds = standin_pythons(tmp_path / "builds", "1.13.1", "2.0.1", with_pytest=False)
    script = write("train.py", "print('no torch')")
    assert_kept("json/upgrade", fields(json_of("upgrade", script, *builds, "--offline", expect=3)))
