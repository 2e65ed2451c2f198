"""`show` and `search` answer "can I use it?"."""

import json

import pytest
from queries import API_QUERIES
from support import torchmatrix

from torchmatrix.corpus.apis.asked import names_asked
from torchmatrix.corpus.apis.table import ApiTable, published_sheets

TABLE = ApiTable(published_sheets())


@pytest.mark.parametrize(("text", "names"), API_QUERIES.items())
def test_the_names_that_a_text_asks_about(text, names):
    assert names_asked(TABLE, text) == names


def test_show_gives_the_releases_of_a_name():
    lines = torchmatrix("show", "torch.jit.load").stdout.splitlines()
    assert lines[0] == "torch.jit.load: Only on 1.8.0–2.15.0. It is missing from 2.16.0 on."
    assert any("warns: FutureWarning" in line for line in lines)
    assert "  2.16.0 still has it as `torch.jit._serialization.load`." in lines


def test_search_answers_an_error_that_no_case_gives():
    error = "AttributeError: 'DistributedDataParallel' object has no attribute 'num_iterations'"
    (answer,) = json.loads(torchmatrix("search", error, "--json").stdout)["apis"]
    states = [(one["releases"][0], one["state"]) for one in answer["ranges"]]
    assert states == [("1.8.0", "missing"), ("1.9.0", "exists"), ("2.1.0", "missing")]
