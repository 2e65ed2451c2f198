import json
import os
import time
import zipfile
from io import BytesIO
from pathlib import Path

import pytest
from standins import make_wheel
from support import torchmatrix

from torchmatrix.usercode.check.dependencies.moves import pins_to_move
from torchmatrix.usercode.check.dependencies.review import review_dependencies

BROKEN = {"lib/__init__.py": "from torch._six import inf"}
MENDED = {"lib/__init__.py": "from torch import inf"}


@pytest.fixture(autouse=True)
def no_environment(index, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def lib(version, files, requires="torch", name="lib", **options):
    return make_wheel(name, version, files, requires=[requires], **options)


def install(*wheels):
    for _, content in (make_wheel("torch", "1.13.1"), *wheels):
        zipfile.ZipFile(BytesIO(content)).extractall(".venv/lib/python3.9/site-packages")


def review(requirements, *names, start="1.13.1", to="2.8.0", **options):
    Path("requirements.txt").write_text(requirements)
    imported = dict.fromkeys(names or ["lib"], "train.py:1")
    return review_dependencies(Path(), imported, start, [to], **options)


def texts(found):
    return [problem.text for problem in found.problems]


def test_the_first_release_that_can_be_imported_is_found_in_few_wheels_and_once(index):
    for minor in range(64):
        index.add(lib(f"1.{minor}", BROKEN if minor < 40 else MENDED), yanked=minor == 40)
    (problem,) = review("lib==1.2").problems
    assert (problem.at, problem.certainty, problem.before) == (
        "requirements.txt:1",
        "certain",
        "1.13.1",
    )
    assert problem.text == (
        f"lib 1.2: cannot be imported from {problem.release} (`torch._six`, lib/__init__.py:1); "
        "the first release for 2.8.0 is 1.41"
    )
    assert problem.release.startswith("2.0.")
    assert len([path for path in index.requests if path.startswith("/files/")]) <= 16
    index.requests.clear()
    assert review("lib==1.2").problems == [problem]
    assert [path for path in index.requests if "lib" in path] == []


def test_check_fails_a_gate_at_the_pin():
    install(lib("1", BROKEN))
    Path("requirements.txt").write_text("torch==1.13.1\nlib==1\n")
    Path("train.py").write_text("import lib\n")
    done = torchmatrix("check", ".", "--to", "2.8", "--fail-on", "breaks", "--json", expect=1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["case"], finding["at"]) == ("dependency:lib", "requirements.txt:2")


def test_a_package_that_has_not_caught_up_is_said_to_have_no_release(index):
    index.add(lib("1", BROKEN)), index.add(lib("2", BROKEN)), index.add(lib("3rc1", MENDED))
    (text,) = texts(review("lib==1"))
    assert text.endswith("no release was found for 2.8.0: 2 fails too (`torch._six`)")


def test_an_older_torch_gets_an_older_release(index):
    index.add(lib("1", {"lib/__init__.py": ""}))
    index.add(lib("2", {"lib/__init__.py": "import torch\n@torch.compile\ndef f(): ..."}))
    (text,) = texts(review("lib", start="2.8.0", to="1.13.1"))
    assert text == (
        "lib 2: cannot be imported up to 1.13.1 (`torch.compile`, lib/__init__.py:2); "
        "the last release that can is 1"
    )


def test_a_package_that_hands_out_placeholders_is_not_said_to_fail_to_import():
    lazy = (
        "import sys, torch\ndef is_torch_available(): return torch.__version__ >= '2.1'\n"
        "sys.modules[__name__] = Lazy()"
    )
    install(lib("1", {"lib/__init__.py": lazy, "lib/model.py": "from torch import compiler"}))
    (text,) = texts(review("", "lib.Model", start="2.8.0", to="1.13.1"))
    assert text.startswith("lib 1: turns torch 1.13.1 down")


def test_a_package_is_read_as_installed_and_followed_into_others(index):
    install(lib("1", {"outer/__init__.py": "import lib"}, name="outer"), lib("1", BROKEN))
    index.add(lib("1", BROKEN)), index.add(lib("2", MENDED))
    found = review("", "outer")
    assert [(p.package, p.imported_by, p.move_to) for p in found.problems] == [
        ("lib", "outer", "2")
    ]
    Path(".venv/lib/python3.9/site-packages/lib/__init__.py").write_text("")
    assert review("", "outer").problems == []


def test_a_package_is_found_under_another_name_than_its_module(index):
    index.add(lib("1", BROKEN, name="pytorch_lib"))
    assert [problem.package for problem in review("pytorch-lib").problems] == ["pytorch-lib"]


@pytest.mark.parametrize(("symbols", "count"), [("libc10.so", 1), ("libc10.so aoti_torch_new", 0)])
def test_a_package_that_is_compiled_against_torch_needs_a_new_build(symbols, count):
    install(lib("1", {"lib/__init__.py": "", "lib/_C.so": symbols}))
    expected = "lib 1: is compiled against torch (lib/_C.so); it needs a build for 2.8.0"
    assert texts(review("")) == [expected] * count


def test_the_companions_and_the_moves_come_from_the_index(index):
    for version, torch in [("0.1", "==1.13.1"), ("0.2", "==2.8.0"), ("0.3", ">=2.9")]:
        index.add(lib(version, {}, f"torch{torch}", "torchvision"))
    index.add(lib("0.1", {}, "torch==1.13.1", "torchaudio"))
    index.add(make_wheel("torch", "2.8.0", tag="cp312-none-any"))
    index.add(lib("1", BROKEN)), index.add(lib("2", MENDED))
    Path(".python-version").write_text("3.9\n")
    found = review("torch==1.13.1+cu117\ntorchvision==0.1\nlib>=0.5,<2\nnumpy>=1\n")
    assert texts(found)[1] == (
        "torchvision 0.1: requires `torch==1.13.1`; the first release for 2.8.0 is 0.2"
    )
    assert found.notes[0].startswith("With torch 2.8.0 go: torchvision 0.2, no torchaudio, NumPy")
    assert found.notes[0].endswith("Python 3.12.")
    moves = {move.pin.name: move.replacement for move in pins_to_move(Path(), "2.8.0", found)}
    assert moves == {"torch": "==2.8.0", "torchvision": "==0.2", "python": "3.12", "lib": ">=2"}


def test_an_old_torch_takes_an_old_numpy():
    found = review("numpy>=2", start="2.8.0", to="2.0.1")
    assert "requirements.txt:1 asks for numpy>=2, but torch 2.0.1 needs numpy<2." in found.notes


@pytest.mark.parametrize(
    "requirements",
    [
        "",
        "lib @ git+https://example.invalid/lib",
        "-e git+https://example.invalid/lib#egg=lib",
        "--index-url {url}/private\nlib==1",
        "--extra-index-url {url}/private\nlib==1",
        "--extra-index-url {url}/down\nlib==1",
        "--extra-index-url https://${{TOKEN}}@example.invalid/\nlib==1",
    ],
)
def test_a_private_name_goes_to_no_other_index(requirements, index):
    index.add(lib("1", BROKEN), folder="private")
    index.faults["/down/"] = lambda handler: handler.answer(503)
    found = review(requirements.format(url=index.url))
    assert "/simple/lib/" not in index.requests
    assert bool(found.problems) == ("private" in requirements) != ("lib" in found.not_looked_up)


def test_a_package_that_was_installed_from_a_folder_is_not_looked_up(index):
    install(lib("1", BROKEN | {"lib-1.dist-info/direct_url.json": "{}"}))
    assert texts(review(""))[0].endswith("not looked up: it does not come from an index")
    assert "/simple/lib/" not in index.requests


def test_a_namesake_on_the_index_is_not_recommended(index):
    install(lib("1", BROKEN))
    index.add(lib("2", MENDED))
    assert review("").problems[0].move_to is None


def test_without_a_network_what_is_installed_is_read_and_the_rest_is_named(index):
    install(lib("1", BROKEN))
    index.close()
    found = review("other==1", "lib", "other")
    assert texts(found)[0].endswith("not looked up: 127.0.0.1 did not answer (no connection)")
    assert found.notes[-1].startswith("Not looked up: other, the torchvision for torch 2.8.0")


def test_offline_asks_nothing_and_goes_by_what_it_has(index, cache):
    index.add(lib("1", BROKEN))
    assert review("lib==1", offline=True).not_looked_up["lib"] == "--offline"
    assert index.requests == []
    online = texts(review("lib==1"))
    for file in (cache / "torchmatrix-1/listings").iterdir():
        os.utime(file, (time.time() - 10**6,) * 2)
    index.requests.clear()
    assert (texts(review("lib==1", offline=True)), index.requests) == (online, [])


@pytest.mark.parametrize(("sha256", "reason"), [("0" * 64, "the hash"), ("", "cannot be read")])
def test_a_damaged_wheel_is_no_all_clear(sha256, reason, index):
    index.add(("lib-1-py3-none-any.whl", b"no archive"), sha256=sha256)
    found = review("lib==1")
    assert reason in found.not_looked_up["lib"] and found.read == []
