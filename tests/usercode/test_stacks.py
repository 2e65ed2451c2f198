"""Requirements for one build alone, and libraries that a build cannot import."""

from pathlib import Path

import pytest
from own_code import json_of, standin_pythons, write
from packaging.version import Version
from standins import make_wheel
from support import torchmatrix

from torchmatrix.environments.scopes import covers, split_scope
from torchmatrix.errors import BadRequest
from torchmatrix.usercode.launch.needs import read_given

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pythons")
    return standin_pythons(folder, "1.12.1", "1.13.1", "2.0.0", with_pytest=False)


@pytest.mark.parametrize(
    "scope", ["2.4", "v2.4.1", "torch==2.4", "2.4.x", "2.4.1+cpu", ">=2,<2.5", "1.8,2.4", "latest"]
)
def test_any_spelling_of_a_release_is_a_scope(scope):
    found, rest = split_scope(f"{scope}: a @ https://example.org/a.whl", "--with")
    assert rest == "a @ https://example.org/a.whl"
    assert covers(found, Version("2.4.1"), Version("2.4.1"))
    assert not covers(found, Version("2.40.0"), Version("2.4.1"))


def test_other_colons_are_left_alone_and_a_bad_scope_is_refused():
    for text in ("git+https://a/b", r"C:\lib", "2to3 @ https://a/b", "~/a:b", "torch @ file:///a"):
        assert split_scope(text, "--with") == (None, text)
    for text in ("2..4:a", ">=x:a", "2.4:"):
        with pytest.raises(BadRequest, match="write it like"):
            split_scope(text, "--with")


def test_a_line_for_a_release_replaces_the_general_one():
    write("old.txt", "b==1\n-r 2.4:old.txt")
    write("all.txt", "a>=2\nb\n2.4:a==1\n>=2.5:c")
    wanted = read_given([], [Path("all.txt"), Path("2.4:old.txt")]).requirements
    assert wanted.on(Version("2.4.1")).packages == ("a==1", "b==1")
    assert wanted.on(Version("2.8.0")).packages == ("a>=2", "b", "c")


def test_each_build_gets_its_own_pin(index, three):
    for version in "12":
        index.add(make_wheel("lib", version, {"lib.py": f"print({version})"}))
    write("s.py", "import lib")
    given = ["--with", "lib", "--with", "1.13:lib==1", "--with", "1.8:lib==1"]
    done = torchmatrix("run", "s.py", *given, *three[2:])
    assert "lib 1 to 2" in done.stdout and "for 1.8 have no effect" in done.stderr


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import torch\nassert torch.major == 2", "lib cannot be imported at s.py:1"),
        ("from the future import syntax", "lib cannot be imported at s.py:1"),
        (None, "it lacks the module lib"),
    ],
)
@pytest.mark.slow
def test_a_library_that_cannot_be_imported_is_not_a_change(index, three, source, reason):
    index.add(make_wheel("lib", "1", {"lib.py": source} if source else {"other.py": ""}))
    index.add(make_wheel("lib", "2", {"lib.py": ""}))
    write("s.py", "import lib")
    given = ["s.py", "--with", "lib", "--with", "1.12:lib==1", *three]
    for command in ("run", "bisect"):
        report = json_of(command, *given, expect=3 if command == "run" else 0)
        (gap,) = report["not_measured"]
        assert (report["changes"], gap["version"]) == ([], "1.12.1") and reason in gap["reason"]


def test_the_users_own_import_from_torch_is_a_change(three):
    write("mine.py", "import torch\nif torch.major == 2:\n    from torch._six import inf")
    write("s.py", "import mine")
    assert [change["kind"] for change in json_of("run", "s.py", *three[2:])["changes"]] == [
        "breaks"
    ]
