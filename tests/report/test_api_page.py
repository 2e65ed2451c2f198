"""The search page answers "can I use it?" as `search` does."""

import random

from playwright.sync_api import expect
from queries import API_QUERIES

from torchmatrix.corpus.apis.answers import answers_to
from torchmatrix.corpus.apis.table import ApiTable, published_sheets


def test_a_pasted_error_gets_its_releases(visit, site):
    page = visit(site, "search.html")
    page.fill("textarea", "AttributeError: module 'torch.amp' has no attribute 'GradScaler'")
    expect(page.locator("#apis h2")).to_have_text("Can I use torch.amp.GradScaler?")
    expect(page.locator("#apis .stretch").first).to_contain_text("missing")
    expect(page.locator("#apis .sentence")).to_contain_text("Yes, on 2.3.0–")
    page.fill("textarea", "backward twice")
    expect(page.locator("#apis")).to_be_empty()


def test_page_and_command_give_one_answer(visit, site):
    (sheet,) = published_sheets()
    keys = [key for key, _ in sheet.lines("torch.")]
    names = [key.replace(":", ".").rstrip(".") for key in random.Random(0).sample(keys, 40)]
    page, table = visit(site, "search.html"), ApiTable([sheet])
    for text in [*API_QUERIES, *names]:
        expected = [answer.as_data() for answer in answers_to(table, text)]
        assert page.evaluate("apiAnswers", text) == expected, text
