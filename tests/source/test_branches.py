"""Where two paths part, and what the condition there reads."""

import textwrap

import pytest

from torchmatrix.source.branches import choices_behind, forks_between
from torchmatrix.source.callbacks import registration_of
from torchmatrix.source.conditions import Subject


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(source, name="s.py"):
        (tmp_path / name).write_text(textwrap.dedent(source).lstrip())
        return str(tmp_path / name)

    return write


def path(file, *stops):
    """Numbers are lines, and texts are calls made at the line before them."""
    moves, line = [], 0
    for stop in stops:
        moves.append((file, line, stop))
        line = line if isinstance(stop, str) else stop
    return moves


def test_only_the_arm_that_is_entered_counts_and_not_the_lines_that_python_reports(script):
    file = script("""
        import torch
        if isinstance(
            thing, torch.Kind
        ):
            step(
                1)
        end()
        """)
    entered, skipped = path(file, 1, 2, 3, 2, 5, 6, 5, "step", 7), path(file, 1, 2, 3, 2, 7)
    assert forks_between(entered, path(file, 1, 2, 3, 5, 6, "step", 7)) == []
    assert forks_between(entered, path(file, 1, 2)) == []  # an error cut it short
    (fork,) = forks_between(entered, skipped)
    assert (fork.node.lineno, fork.ways, fork.moment) == (2, ("is true", "is false"), 4)
    assert fork.alters_calls and fork.reading.subject is Subject.CLASS


def test_a_later_round_of_a_loop_can_be_the_one_that_parts(script):
    file = script("""
        for layer in layers:
            if hasattr(layer, "bias"):
                continue
            reset(layer)
        """)
    old = path(file, 1, 2, 4, 1, 2, 3, 1)
    assert forks_between(old, path(file, 1, 2, 4, 1, 2, 1)) == []  # 3.9 can omit `continue`
    (fork,) = forks_between(old, path(file, 1, 2, 4, 1, 2, 4, 1))
    assert (fork.moment, fork.reading.subject) == (5, Subject.ATTRIBUTE)


@pytest.mark.parametrize(
    ("setup", "subject", "place"),
    [
        ("new = float(torch.__version__[:3]) >= 2.4", Subject.TORCH_VERSION, "s.py:2"),
        ("major, _ = torch.__version__.split('.'); new = major > '1'", Subject.TORCH_VERSION, ":2"),
        ("from compat import IS_NEW as new", Subject.TORCH_API, "compat.py:3"),
        ("import compat; new = compat.IS_NEW", Subject.TORCH_API, "compat.py:3"),
        ("new = hasattr(torch, 'x') and time.time() > 5", Subject.CHANCE, "s.py:2"),
        ("model = make(torch.__version__); new = model(x).item() > 1", None, ""),
    ],
)
def test_a_choice_on_one_line_is_followed_back_to_what_it_reads(script, setup, subject, place):
    script("import torch\n\nIS_NEW = hasattr(torch.nn, 'RMSNorm')", "compat.py")
    file = script(f"import time, torch\n{setup}\nkind = A if new else B\nnorm = kind(16)")
    assert forks_between(path(file, 1, 2, 3, 4, "A"), path(file, 1, 3, 4, "A")) == []
    (fork,) = forks_between(path(file, 1, 2, 3, 4, "A"), path(file, 1, 2, 3, 4, "B"))
    assert (fork.node.lineno, fork.reading and fork.reading.subject) == (3, subject)
    assert not subject or fork.place_of(fork.reading.node).endswith(place)
    assert [choice.node for choice in choices_behind(f"{file}:4")] == [fork.node]


def test_a_try_around_an_import_is_a_branch(script):
    file = script("""
        try:
            from torch._six import inf
        except ImportError:
            inf = 1e9
        use(inf)
        """)
    (fork,) = forks_between(path(file, 1, 2, 5), path(file, 1, 2, 3, 4, 5))
    assert (fork.ways, fork.reading.subject) == (("succeeds", "fails"), Subject.TORCH_API)


def test_a_hook_is_placed_where_it_is_registered(script):
    file = script("def hook(a, b): pass\ndef unused(): pass\nnode.register_prehook(hook)")
    assert [registration_of(f"{file}:{line}") for line in (1, 2)] == [f"{file}:3", f"{file}:2"]
