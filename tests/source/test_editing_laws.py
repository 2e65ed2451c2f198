"""Laws of editing, on generated programs in every layout and encoding."""

import ast
import io
import json
import subprocess
import tokenize

import pytest
from editing import edited
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from torchmatrix.source.editing.documents import CannotEdit, Document
from torchmatrix.source.editing.files import FileChange

IMPORTS = "import torch\nimport torch.optim.lr_scheduler as schedulers\nkeep(torch, schedulers)\n"
# `~` is where white space, a line break or a comment may go, and `@` takes an expression.
CALLS = [
    "torch.load(~@~)",
    "torch.load(~@,~map_location='cpu',~)",
    "schedulers.StepLR(~@,~2,~verbose=True~)",
    "schedulers.StepLR(~@,~verbose=(~loud~),~gamma=@~)",
    "torch.stft(~@,~4~)",
    "torch.solve(~@,~@~)[0]",
    "torch.symeig(~@,~eigenvectors=True~)",
    "torch.jit.script(~@~)",
    "torch.cuda.amp.GradScaler(~@~)",
    "torch.cuda.amp.autocast(~@,~)",
    "(~@~).next()",
    "optimizer.zero_grad(~)",
    "other(~@,~torch._six.inf~)",
]
PLAIN = ["é", "'#ü'", "a.b[1:2]", "-a", "a if b else c", "lambda: 0", "(a, b)", '"""x\ny"""']
PLACES = [
    "@",
    "x = [@, 1]; keep('é')",
    "if @: pass",
    "def f():\n\treturn not @",
    "class A:\n    @torch.jit.script\n    def f(self):\n        with @ as y:\n            keep(y)",
]
GAPS = ["", " ", "\n", "\n\n      ", "  # note é\n"]
SAVED = [("utf-8", ""), ("utf-8-sig", ""), ("latin-1", "# coding: latin-1\n")]

quick = settings(max_examples=40, suppress_health_check=list(HealthCheck), phases=[Phase.generate])


@st.composite
def expressions(draw, depth=2):
    if not depth or not draw(st.integers(0, 3)):
        return draw(st.sampled_from(PLAIN))
    first, *rest = draw(st.sampled_from(CALLS)).split("@")
    return first + "".join(draw(expressions(depth - 1)) + piece for piece in rest)


@st.composite
def programs(draw):
    """One that is laid out at random, and the same on plain lines."""
    text = IMPORTS
    for number in range(draw(st.integers(1, 3))):
        place = draw(st.sampled_from(PLACES)).replace("@torch", "%")
        value = draw(expressions())
        value = f"({value})" if value in PLAIN else value
        text += f"{place.replace('@', value).replace('%', '@torch')}\nkeep( {number} )  # mine\n"
    first, *rest = text.split("~")
    return first + "".join(draw(st.sampled_from(GAPS)) + one for one in rest), text.replace("~", "")


def comments_in(text):
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return sorted(token.string for token in tokens if token.type == tokenize.COMMENT)


def kept_lines(text):
    return [line for line in text.splitlines() if line.startswith("keep(")]


@quick
@given(program=programs())
def test_layout_decides_nothing_and_all_else_stays(tmp_path, program):
    (text, plain), reasons = program, []
    new = edited(tmp_path / "train.py", text.encode(), reasons=reasons).decode()
    assert comments_in(new) == comments_in(text)
    assert kept_lines(new) == kept_lines(text)
    if not reasons:
        wanted = edited(tmp_path / "train.py", plain.encode())
        assert ast.dump(ast.parse(new)) == ast.dump(ast.parse(wanted))


@quick
@given(program=programs())
def test_a_second_pass_changes_nothing(tmp_path, program):
    once = edited(tmp_path / "train.py", program[1].encode())
    assert edited(tmp_path / "train.py", once) == once


@quick
@given(program=programs(), saved=st.sampled_from(SAVED), end=st.sampled_from(["\r\n", "\r", "\n"]))
def test_encoding_and_line_ends_stay(tmp_path, program, saved, end):
    (encoding, cookie), text = saved, program[0]
    wanted = edited(tmp_path / "train.py", f"#\n{text}".encode()).decode().removeprefix("#\n")
    old, new = (f"{cookie}#\n{one}".replace("\n", end).encode(encoding) for one in (text, wanted))
    assert edited(tmp_path / "train.py", old) == new


@quick
@given(program=programs(), indent=st.sampled_from([None, 1, "\t"]), is_ascii=st.booleans())
def test_a_notebook_is_edited_in_its_cells_alone(tmp_path, program, indent, is_ascii):
    def notebook(code):
        cells = [
            {"cell_type": "markdown", "source": ["torch.load(f)"]},
            {"cell_type": "code", "source": "%matplotlib inline\n!ls", "outputs": [{"text": "é"}]},
            {"source": code.splitlines(keepends=True), "cell_type": "code"},
        ]
        return json.dumps({"cells": cells, "nbformat": 4}, indent=indent, ensure_ascii=is_ascii)

    text = f"# é\n{program[0]}"
    wanted = edited(tmp_path / "train.py", text.encode()).decode()
    assert edited(tmp_path / "train.ipynb", notebook(text).encode()).decode() == notebook(wanted)


def test_a_cell_uses_the_imports_of_earlier_cells_and_keeps_its_magics(tmp_path):
    cells = ["import torch as t", "%time x = t.symeig(a)\r\n!ls # t.load(f)", "%%bash\nt.load(f)"]
    old = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    new = old.replace("t.symeig(a)", r"t.linalg.eigh(a, UPLO=\"U\")")
    assert edited(tmp_path / "train.ipynb", old.encode()).decode() == new


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", b"print 'old'"),
        ("a.py", b"x = '\xff'"),
        ("a.py", b"# coding: nonsense\n"),
        ("a.ipynb", b'{"worksheets": []}'),
        ("a.ipynb", b'{"cells": 3}'),
        ("a.ipynb", b"[1]"),
        ("a.ipynb", b""),
    ],
)
def test_what_cannot_be_read_is_refused_in_words(tmp_path, name, content):
    with pytest.raises(CannotEdit, match=r"The file (cannot be read|is not Python)"):
        Document(tmp_path / name, content)


@pytest.mark.parametrize("name", ["a.py", "my dir/é.py", 'a"b.py'])
@pytest.mark.parametrize("old", [b"a\nb\n", b"a\r\nb", b"\xe9\x0c\rb\n"])
def test_git_takes_the_patch(tmp_path, name, old):
    path, new = tmp_path / name, old.replace(b"b", b"c")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(old)
    patch = FileChange(path, old, new).patch(name)
    subprocess.run(["git", "apply", "-"], input=patch, cwd=tmp_path, check=True)
    assert path.read_bytes() == new


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode(tmp_path):
    path, link = tmp_path / "train.py", tmp_path / "link.py"
    path.write_bytes(b"old")
    path.chmod(0o751)
    link.symlink_to(path)
    FileChange(link, b"old", b"new").write()
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o751,
    )
    assert sorted(tmp_path.iterdir()) == [link, path]


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [(b"theirs", 0o644, "changed since it was read"), (b"old", 0o444, "read-only")],
)
def test_a_file_that_changed_or_is_read_only_stays(tmp_path, content, mode, reason):
    path = tmp_path / "train.py"
    path.write_bytes(content)
    path.chmod(mode)
    with pytest.raises(CannotEdit, match=reason):
        FileChange(path, b"old", b"new").write()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])
