"""Whatever is piped into `search` gets its result, or the cause, in good time."""

import random
import time

import pytest
from support import made_up_findings, raised, search, torchmatrix

from torchmatrix.cli.search import LARGEST_INPUT
from torchmatrix.corpus.search import messages as matching
from torchmatrix.probe.equality import tidy

LOG = "RuntimeError: Trying to backward through the graph a second time\r\n"


def piped(content, tmp_path, expect=0):
    (tmp_path / "log").write_bytes(content)
    with (tmp_path / "log").open("rb") as log:
        return torchmatrix("search", "-", stdin=log, expect=expect)


def test_utf16_with_a_mark_reads_as_utf8_does(tmp_path):
    found = piped(LOG.encode("utf-16"), tmp_path).stdout
    assert found == piped(LOG.encode(), tmp_path).stdout
    assert found == piped(LOG.replace(" ", "\xa0").encode(), tmp_path).stdout
    coloured = LOG.replace("RuntimeError", "\x1b[1;31mRuntimeError\x1b[0m")
    assert found == piped(coloured.encode(), tmp_path).stdout
    assert "second time" in found


@pytest.mark.parametrize("content", [LOG.encode("utf-16-le"), LOG.encode("utf-32"), b"PK\3\4\0\0"])
def test_what_is_not_text_is_named(content, tmp_path):
    assert "UTF-16 with no byte order mark" in piped(content, tmp_path, expect=2).stderr


def test_too_much_is_refused(tmp_path):
    assert "over 20 MB" in piped(b"x" * (LARGEST_INPUT + 1), tmp_path, expect=2).stderr


def test_the_index_of_phrases_changes_no_score():
    chance = random.Random(0)

    def text():
        return " ".join(chance.choices(["a", "b", "c", "'d'", "[e]"], k=chance.randrange(10)))

    for _ in range(300):
        query, messages = text(), [text() for _ in range(5)]
        scores = matching.Messages(messages).scores(query)
        assert [scores.get(place, 0) for place in range(5)] == [
            matching._likeness(matching._reading(query), matching._reading(m)) for m in messages
        ]


@pytest.mark.parametrize(
    "unit",
    [" ", "a", "a+", "a/", "[", "'a", "\n ", "(Triggered internally at ", "Error: a b ", "(", "2."],
)
def test_one_long_line_takes_no_quadratic_time(unit):
    text, started = unit * (300_000 // len(unit)), time.process_time()
    tidy(text + "x")
    search(made_up_findings({"2.0.0": raised("a b c d e")}), text)
    assert time.process_time() - started < 5  # quadratic takes minutes
