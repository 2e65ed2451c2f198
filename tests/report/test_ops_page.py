"""The published sweep in a browser."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from support import torchmatrix

from torchmatrix.corpus.seed_text import last_name
from torchmatrix.sweep.diff import sweep_diff
from torchmatrix.sweep.table import published_table

ROWS, LINES = ".sweep tbody tr:visible", "[data-at]:visible"


def test_the_filter_narrows_to_an_api_and_to_releases(visit, site):
    page = visit(site, "sweep.html")
    expect(page.locator(ROWS)).to_have_count(100)
    page.get_by_label("Name or words").fill("x.mean()")
    lines = page.locator(ROWS).first.locator(LINES)
    expect(lines.first).to_contain_text("2.0.0")
    page.get_by_label("From").select_option("2.1.0")
    expect(lines.first).to_contain_text("2.2.0")
    page.get_by_label("From").select_option("1.13.1")
    page.reload()
    lines.locator("a").first.click()
    expect(page).to_have_url(re.compile(r"/cases/[\w-]*mean"))


def test_an_api_is_found_as_people_write_it_and_comes_first(visit, site):
    page = visit(site, "sweep.html")
    for query, name in {
        "F.cross_entropy": "torch.nn.functional.cross_entropy",
        "Tensor.clamp": "torch.clamp",
        "torch.clamp()": "torch.clamp",
        "torch.Tensor.clamp_(min=0, max=1)": "torch.clamp",
        "norm": "torch.norm",
        "nn.LSTM": "torch.nn.LSTM",
        "adam": "torch.optim.Adam",
        "softshrink NaN": "torch.nn.Softshrink",
    }.items():
        page.get_by_label("Name or words").fill(query)
        first = page.locator(f"{ROWS} th code").first
        expect(first).to_have_text(re.compile(r"[Ss]oftshrink") if " N" in query else name)


def test_a_line_has_its_script_and_what_each_build_gives(visit, site):
    address = "sweep.html#q=F.softplus&to=1.9.1"
    page = visit(site, address, permissions=["clipboard-read", "clipboard-write"])
    line = page.locator(ROWS).first.locator(LINES)
    expect(line).to_contain_text("with threshold=0.2 and a negative input, the gradient of")
    line.get_by_text("Script and results").click()
    expect(line.locator("dt")).to_have_text(["1.8.1 prints", "1.9.1 prints"])
    line.get_by_role("button").click()
    shown = published_table().examples.shown
    (example,) = (e for e in shown if e.api.endswith("softplus") and e.after == "1.9.0")
    assert page.evaluate("navigator.clipboard.readText()") == example.script
    expect(line.locator("dd")).to_have_text([example.old.answer.first, example.new.answer.first])


def test_a_row_lists_its_cases_and_the_totals_count_them(visit, site):
    page = visit(site, "sweep.html#q=lr_scheduler.CosineAnnealingLR&from=2.7.1&to=2.8.0")
    expect(page.locator("#totals")).to_contain_text(re.compile(r"^1 of 1 API .* [1-9] in cases"))
    page.locator(".of-case:visible a").first.click()
    expect(page.locator("main")).to_contain_text("CosineAnnealingLR")


def test_the_filter_by_kind_leaves_only_that_kind_and_the_totals_follow(visit, site):
    page = visit(site, "sweep.html#from=1.11.0&to=1.12.1")
    page.get_by_label("Kind").select_option("breaks")
    lines = page.locator(LINES)
    assert set(lines.evaluate_all("all => all.map(line => line.dataset.kind)")) == {"breaks"}
    apis, cases = page.locator(ROWS).count(), page.locator(".of-case:visible").count()
    counts = f"{lines.count() - cases} changes in the sweep, and {cases} in cases"
    expect(page.locator("#totals")).to_contain_text(re.compile(rf"^{apis} of \d+ APIs .*{counts}"))


def test_back_returns_to_the_readers_place(visit, site):
    page = visit(site, "sweep.html")
    page.locator("#more").click()
    row = page.locator(ROWS, has=page.locator("details")).filter(has=page.locator("a")).nth(70)
    row.get_by_text("Script and results").first.click()
    link = row.locator("a").first
    link.click()
    expect(page).to_have_url(re.compile("/cases/"))
    page.go_back()
    expect(link).to_be_in_viewport()
    expect(row.locator("figure").first).to_be_visible()


def test_a_filter_that_matches_nothing_is_no_all_clear(visit, site):
    page = visit(site, "sweep.html#q=no-such-op")
    expect(page.locator("#totals")).to_contain_text("says nothing about it")


def test_the_header_stays_in_view(visit, site):
    page = visit(site, "sweep.html")
    page.locator(".sweep tbody tr:visible").nth(60).scroll_into_view_if_needed()
    expect(page.get_by_role("columnheader", name="Changes")).to_be_in_viewport()


def test_the_upgrade_view_leads_to_as_many_changes_as_it_says(visit, site):
    page = visit(site, "upgrade.html#from=1.13.1&to=2.0.1")
    link = page.get_by_role("link", name="of them change on the way")
    number = link.inner_text().split()[0]
    link.click()
    expect(page.locator("#totals")).to_contain_text(re.compile(f"^{number} of "))
    expect(page.locator("#totals")).to_contain_text("from 1.13.1 to 2.0.1")


def test_search_leads_to_an_api_of_the_sweep(visit, site):
    page = visit(site, "search.html#q=StepLR")
    page.locator("#swept a").first.click()
    expect(page.locator(".sweep")).to_contain_text("no longer has verbose")


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'LRScheduler' from 'torch.optim.lr_scheduler' (a/b/c.py)",
        "AttributeError: module 'torch.optim.lr_scheduler' has no attribute 'LRScheduler'",
    ],
)
def test_a_name_that_torch_lacks_leads_to_the_release_that_brings_it(visit, site, error):
    page = visit(site, f"search.html#q={quote(error)}")
    expect(page.locator("#swept")).to_contain_text("lr_scheduler.LRScheduler")
    assert "2.0.0: it is new" in torchmatrix("search", error).stdout
    assert "sweep" not in torchmatrix("search", error.replace("torch", "torchy")).stdout


def test_the_seeded_answer_names_what_the_sweep_finds(visit, site):
    page = visit(site, "upgrade.html#from=2.1.2&to=2.8.0")
    named = page.evaluate("[...lookUpSeeds(series, from, to).named.keys()]")
    swept = sweep_diff(published_table(), "2.1.2", "2.8.0").seeded_apis
    assert swept and set(map(last_name, swept)) <= set(named)
    page.get_by_text(re.compile(r"And \d+ more")).click()
    page.locator(".seeds a[href^='sweep.html']").last.click()
    expect(page.locator(".sweep [data-at]:visible .silent").first).to_be_visible()


def test_a_phone_shows_each_answer_with_its_question(visit, site):
    page = visit(site, "sweep.html#q=x.mean()", viewport={"width": 375, "height": 740})
    answer = page.locator(".sweep tbody tr:visible .answers").first
    assert "Second backward" in answer.evaluate("it => getComputedStyle(it, '::before').content")
