"""`git apply` turns the user's files into the draft, wherever it is told to run."""

import shlex
import subprocess
from pathlib import Path

import pytest
from own_code import write
from support import made_up_results

from torchmatrix.source.editing.files import FileChange
from torchmatrix.usercode.check.dependencies.moves import pins_to_move
from torchmatrix.usercode.check.dependencies.problems import Review
from torchmatrix.usercode.upgrade.drafts import Draft
from torchmatrix.usercode.upgrade.outcome import Outcome
from torchmatrix.usercode.upgrade.patch_file import PatchFile
from torchmatrix.usercode.upgrade.pins import add_moves

FILES = {
    "plain.py": b"a = 1\nold\nb = 2\n",
    "crlf.py": b"a = 1\r\nold\r\nb = 2\r\n",
    "no final newline.py": b"a = 1\nold",
    "with space/bom.py": b"\xef\xbb\xbfold\n",
    "größe/latin.py": b"# coding: latin-1\nold  # caf\xe9\n",
    'a"quote.py': b"old\n",
}


def draft_in(folder):
    changes = []
    for name, old in FILES.items():
        path = Path(folder, name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(old)
        changes.append(FileChange(path, old, old.replace(b"old", b"new")))
    return Draft().then(changes)


@pytest.mark.linux
@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(("files", "here"), [(".", "."), ("sub", "sub"), ("lib", "sub")])
def test_the_printed_command_applies_it(is_repository, files, here, tmp_path, monkeypatch):
    if is_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    draft = draft_in(files)
    Path(here).mkdir(exist_ok=True)
    monkeypatch.chdir(here)
    patch = PatchFile.of(draft, tmp_path, is_proven=is_repository)
    patch.path.write_bytes(patch.text.encode(errors="surrogateescape"))
    subprocess.run(shlex.split(patch.command), check=True)
    assert [path.read_bytes() for path in draft.files] == [c.new for c in draft.files.values()]
    assert patch.content.startswith(b"Unproven") != is_repository


@pytest.mark.linux
def test_from_a_subfolder_it_applies_at_the_top_too(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    draft = draft_in("sub")
    monkeypatch.chdir("sub")
    patch = PatchFile.of(draft, None, is_proven=True)
    subprocess.run(["git", "apply"], input=patch.content, cwd=tmp_path, check=True)
    assert Path("crlf.py").read_bytes() == b"a = 1\r\nnew\r\nb = 2\r\n"


def moved(target="2.16.0"):
    outcome = Outcome("train.py", *(made_up_results(v, {}).build for v in ("1.13.1", target)))
    add_moves(outcome, pins_to_move(Path.cwd(), target, Review()), Review())
    return outcome


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("requirements.txt", "\ufefftorch==1.13.1+cu117", "\ufefftorch==2.16.0"),
        (
            "requirements.txt",
            "# é\r\ntorch<2  # ü\r\nsix\r\n",
            "# é\r\ntorch==2.16.0  # ü\r\nsix\r\n",
        ),
        (
            "pyproject.toml",
            '[project]\nname = "a"\ndependencies = ["six", "torch==1.13.1"]\n',
            '[project]\nname = "a"\ndependencies = ["six", "torch==2.16.0"]\n',
        ),
    ],
)
def test_only_the_pin_changes(name, before, after):
    Path(name).write_bytes(before.encode())
    (change,) = moved().patched.files.values()
    assert change.new.decode() == after
    assert Path(name).read_bytes() == before.encode()


def test_a_lock_file_and_one_in_utf_16_are_left_to_the_user():
    Path("requirements.txt").write_text("torch==1.13.1\n", encoding="utf-16")
    write("poetry.lock", '[[package]]\nname = "torch"\nversion = "1.13.1"\n')
    outcome = moved()
    assert not outcome.patched.files
    assert {chore.at: chore.why_not_edited for chore in outcome.pin_chores} == {
        "poetry.lock:3": "The file is locked, so lock it again.",
        "requirements.txt:1": "The file is not in UTF-8.",
    }


def test_a_line_is_found_in_an_earlier_draft():
    path = Path("a.py").resolve()
    first = Draft().then([FileChange(path, b"a\nb\nc\n", b"import x\na\nb\nc\n")])
    second = first.then([FileChange(path, first.files[path].new, b"import x\na\nB\nB2\nc\n")])
    assert [second.line_in(first, (path, 0, n))[2] for n in (2, 3, 4, 5)] == [2, 3, 3, 4]
    assert [second.line_in(Draft(), (path, 0, n))[2] for n in (2, 3, 5)] == [1, 2, 3]
