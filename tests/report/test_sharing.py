"""Pages that several processes write are those that one would."""

import html
import os
import re

import pytest

from torchmatrix.display.highlighting import highlighted
from torchmatrix.report import sharing

pytestmark = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.setattr(sharing, "_cores", lambda: 3)
    return [lambda n=n: [(str(n), str(os.getpid()))] for n in range(300)]


@forks
def test_every_job_is_done_once(jobs):
    pages = sharing.pages_of(jobs)
    assert sorted(int(name) for name, _ in pages) == list(range(300))
    assert len({process for _, process in pages}) == 3


@forks
def test_the_error_of_another_process_is_raised_here(jobs):
    jobs[1] = lambda: [(1 / 0, "")]
    with pytest.raises(ZeroDivisionError):
        sharing.pages_of(jobs)


@forks
def test_with_no_process_to_be_had_one_does_all(jobs, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert len(sharing.pages_of(jobs)) == 300


def test_highlighted_code_stays_the_same_text():
    code = 'def f(x):  # <b> & "\n    """if\n    """\n    return f"{x} # <i>" if x < 1e-3 else None'
    marked = str(highlighted(code))
    assert html.unescape(re.sub(r"</?span[^>]*>", "", marked)) == code and "<i>" not in marked
    classes = "keyword defined comment string keyword string keyword number keyword keyword"
    assert re.findall(r'class="(\w+)"', marked) == classes.split()
