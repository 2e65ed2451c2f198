"""No command prints or writes a credential, and baselines match all the same."""

import json
from pathlib import Path

import pytest
from own_code import standin_pythons, write
from support import torchmatrix

from torchmatrix.masking import MASK
from torchmatrix.usercode.known_secrets import known_secrets

SCRIPT = """
    import os, sys, warnings
    import torch

    API_KEY = "made-up-in-source"
    FAR_FROM_THE_FINDING = 1
    given = [os.environ["WANDB_API_KEY"], sys.argv[2], API_KEY]
    print("as", *given, "loss", torch.major / 4)
    print(sys.argv[3], file=sys.stderr)
    #
    #
    if torch.major == 2:
        warnings.warn(f"{given[0]} will expire")
        raise ValueError(dict(password="made-up-in-call", who=given[1]))
    """


@pytest.fixture(scope="module")
def pythons(tmp_path_factory):
    return standin_pythons(tmp_path_factory.mktemp("pythons"), "1.13.1", "2.0.1")


def program(age="1st"):
    line = f"WANDB_API_KEY=made-up-{age}-key python train.py"
    arguments = ["--hf-token", f"made-up-{age}-token", f"postgres://me:made-up-{age}-pw@db"]
    return ["--command", line, "--", *arguments]


def all_output(done):
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    return "\n".join([done.stdout, done.stderr, *(path.read_text() for path in files)])


@pytest.mark.parametrize("command", ["run", "bisect"])
def test_no_output_holds_a_secret_or_the_whole_source(cache, pythons, command):
    write("train.py", SCRIPT)
    options = ["--out", "out", "--fail-on", "breaks"]
    done = torchmatrix(command, *pythons, *options, *program(), expect=1)
    assert "made-up" not in all_output(done)
    assert "FAR_FROM" not in all_output(done)
    assert f"+as {MASK} {MASK} {MASK} loss 0.5" in done.stdout
    assert f"WANDB_API_KEY={MASK} python train.py" in done.stderr
    assert (f'dict(password="{MASK}"' in done.stdout) == (command == "bisect")


def test_a_baseline_matches_in_clear_or_masked_after_the_tokens_are_replaced(cache, pythons):
    write("train.py", SCRIPT)
    now = torchmatrix("run", *pythons, "--json", *program()).stdout
    (change,) = json.loads(now)["changes"]
    # As earlier releases wrote it. In the mark of an error, digits became `#`.
    in_clear = json.loads(json.dumps(change).replace(MASK, "made-up-#st"))
    write("masked.json", now)
    write("clear.json", json.dumps({"changes": [in_clear]}))
    gate = ["run", *pythons, "--fail-on", "silent,breaks,warning", "--baseline"]
    for baseline in ("masked.json", "clear.json"):
        torchmatrix(*gate, baseline, *program("2nd"))
    write("train.py", SCRIPT.replace("/ 4", "/ 8"))
    torchmatrix(*gate, "clear.json", *program("2nd"), expect=1)


def test_builds_that_differ_only_in_a_secret_differ(cache, pythons):
    write("train.py", "import torch; print(f'api_key=made-up-{torch.major}')")
    done = torchmatrix("run", *pythons, "--fail-on", "silent", "train.py", expect=1)
    assert f"+api_key={MASK}" in done.stdout


def test_a_suite_and_its_junit_file_hold_no_secret(cache, pythons, monkeypatch):
    suite = """
        import os, pytest, torch

        @pytest.mark.parametrize("given", [os.environ["MY_TOKEN"]])
        def test_login(given):
            password = "made-up-in-source"
            assert torch.major == 1, f"{given} is refused"
        """
    write("test_it.py", suite)
    monkeypatch.setenv("MY_TOKEN", "made-up-1st-token")
    done = torchmatrix("test", *pythons, "--out", "out", "--junit-xml", "out/junit.xml", expect=1)
    assert "made-up" not in all_output(done)
    assert f"{MASK} is refused" in Path("out/junit.xml").read_text()
    monkeypatch.setenv("MY_TOKEN", "made-up-2nd-token")
    torchmatrix("test", *pythons, "--baseline", "out")


def test_a_refusal_of_the_arguments_holds_no_secret(cache):
    done = torchmatrix("check", "train.py", "--hf-token", "made-up-token", expect=2)
    assert f"unknown arguments: --hf-token {MASK}" in done.stderr


def test_a_secret_of_a_module_beside_the_script_is_known_and_so_is_one_in_a_pair(cache):
    write("conf.py", 'DB_PASSWORD = "made9up8word7"\nget(url, auth=("me", "pair5word6"))')
    write("configs/run.yaml", "api_key: made1up2key3\npad_token: <pad>")
    found = set(known_secrets(["train.py"], {}))
    assert found == {"made9up8word7", "pair5word6", "made1up2key3"}
