"""The published report gives the right edit, leads with what people meet, and knows its limits."""

import html
import re

from playwright.sync_api import expect
from support import torchmatrix

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.cards import cards_between
from torchmatrix.corpus.diff import fill_diff, find_ends
from torchmatrix.corpus.export import case_code, script_needs
from torchmatrix.display.addresses import case_page


def cards(findings, start, end):
    return cards_between(findings, fill_diff(findings, find_ends(findings, start, end)))


def test_a_downgrade_gets_the_edit_for_its_direction(visit, site, published):
    edit = "To keep the behaviour of 2.8.0: Pass `set_to_none=True`."
    going_back = cards(published, "2.8", "1.13")
    assert going_back[0].advice.startswith(edit)
    gone = [c for c in going_back if c.kind is Kind.FIXED or "no longer warns" in c.lead.sentence]
    assert len(gone) > 20
    assert [c.lead.case.id for c in gone if c.advice and "now warns" not in c.lead.sentence] == []
    page = visit(site, "upgrade.html#from=2.8&to=1.13")
    expect(page.locator("#fixed .change").first).to_be_visible()
    expect(page.locator("#fixed").get_by_text("See the code")).to_have_count(0)
    first = page.locator(".change").first
    expect(first).to_contain_text(edit.replace("`", ""))
    first.get_by_role("link", name="See the code").click()
    expect(page.locator(".edit ins")).to_contain_text("set_to_none=True")


def test_the_worst_changes_hold_breaks_and_lead_to_every_case(visit, site, published):
    page, causes = visit(site), published.corpus.causes
    for name in ("torchscript-is-removed", "load-defaults-to-weights-only"):
        card = page.locator(".worst > li", has_text=causes[name].summary.replace("`", ""))
        expect(card.locator(".kind")).to_have_text("breaks")
    lead = case_page("loading-checkpoint-with-arguments")
    expect(card.get_by_role("link").first).to_have_attribute("href", lead)
    card.locator("summary").click()
    number = int(re.search(r"(\d+) cases", card.locator("summary").inner_text())[1])
    expect(card.locator("details").get_by_role("link")).to_have_count(number)


def test_markdown_is_what_is_shown_and_fits_a_comment(visit, site):
    page = visit(site, "upgrade.html#from=2.1&to=2.8")
    copied = page.evaluate("markdown()")
    assert copied.count("\n- **") == page.locator(".change").count()
    page.locator("#silent").get_by_role("button").click()
    assert page.evaluate("markdown()").count("\n- **") == page.locator(".change").count()
    page = visit(site, "upgrade.html")
    page.evaluate("$$('#answer section button').forEach((button) => button.click())")
    copied = page.evaluate("markdown()")
    assert 60_000 < len(copied) <= 65_536
    assert re.search(r"This leaves out \d+ more. `torchmatrix diff 1.8.0 \S+ --all`", copied)


def test_no_page_has_a_stray_backtick_or_an_empty_price(visit, site):
    for path in [site / "index.html", site / "changes.html", *site.glob("cases/*.html")]:
        text = re.sub(r"(?s)<(pre|code|table)\b.*?</\1>|<[^>]+>", "", path.read_text("utf-8"))
        assert not re.search(r".{0,40}(`|Price:? None\.\s*\n).{0,40}", html.unescape(text)), path
    page = visit(site, "upgrade.html#from=2.5&to=2.6")
    expect(page.locator("#breaks")).to_contain_text("weights_only=True with TorchScript")
    assert "`" not in page.locator("#answer").inner_text()
    assert "Price: None.\n" not in torchmatrix("search", "meshgrid").stdout


def test_a_script_that_uses_numpy_says_so(visit, site, published):
    corpus = published.corpus
    using = [c for c in corpus.cases.values() if re.search(r"import numpy|\.numpy\(", case_code(c))]
    assert len(using) > 3 and all("NumPy" in script_needs(case, corpus) for case in using)
    page = visit(site, case_page("numpy-seed-in-workers"))
    expect(page.locator("main")).to_contain_text("A script that needs torch and NumPy")


def test_the_builds_page_names_what_is_missing(visit, site):
    page = visit(site, "builds.html")
    expect(page.locator(".notice")).to_contain_text("On a GPU only torch 2.11.0 was measured")
    expect(page.locator("#systems")).to_contain_text("Nothing was measured on macOS or Windows")
    expect(page.locator(".missing")).to_have_text(re.compile("has published no CPU build of them"))
    expect(page.locator("#differences")).to_contain_text("on GPU")
    expect(page.locator("#differences .wording")).to_have_count(0)
    expect(page.locator("#reworded li").first).to_be_hidden()
