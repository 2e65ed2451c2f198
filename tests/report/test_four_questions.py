"""The published report, walked in a real browser."""

import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.export import case_script
from torchmatrix.display.addresses import case_page

FULL_HOOK = "Does a full backward hook see the weight's gradient?"
FULL_HOOK_PAGE = "cases/full-hook-on-first-layer.html"
CLIPBOARD = ["clipboard-read", "clipboard-write"]
TRACEBACK = """Traceback (most recent call last):
  File "/home/me/train.py", line 88, in <module>
    loss.backward()
RuntimeError: one of the variables needed for gradient computation has been modified by an inplace \
operation: [torch.cuda.FloatTensor [512, 10]], which is output 0 of AsStridedBackward0, is at \
version 7; expected version 6 instead."""


@pytest.fixture
def served(site):
    """The report over http, under a sub-path."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


def shown_cases(page):
    links = "links => links.map(link => link.getAttribute('href'))"
    return page.locator("tbody:not([hidden]) tr:not([hidden]) a").evaluate_all(links)


def test_the_first_screen_has_the_full_backward_hook_and_the_chart(visit, site):
    page = visit(site, viewport={"width": 1280, "height": 800})
    worst = page.locator(".worst code", has_text="register_full_backward_hook")
    expect(worst.first).to_be_in_viewport()
    expect(page.locator(".chart a").first).to_be_in_viewport()
    expect(page.locator(".lead")).to_contain_text("on CPU")


def test_what_changes_from_one_release_to_another(visit, served):
    page = visit(served, permissions=CLIPBOARD)
    page.get_by_label("From").first.select_option("1.13.1")
    page.locator("select[name=to]").select_option("2.4.1")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#totals")).to_contain_text("From torch 1.13.1 to 2.4.1")
    expect(page.locator(".change .kind").first).to_have_text("silent")
    card = page.locator(".change", has_text="sets gradients to None by default").first
    expect(card).to_contain_text("To keep the behaviour of 1.13.1")

    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    markdown = page.evaluate("navigator.clipboard.readText()")
    assert markdown.startswith("### From torch 1.13.1 to 2.4.1")
    assert f"]({served}cases/" in markdown
    assert markdown.count("\n- **") >= page.locator(".change").count() > 1

    page.get_by_role("button", name="Swap").click()
    expect(page.locator("#totals")).to_contain_text("From torch 2.4.1 to 1.13.1")
    page.go_back()
    expect(page.locator("#totals")).to_contain_text("From torch 1.13.1 to 2.4.1")


def test_an_address_may_name_a_minor_and_says_so_if_it_names_nothing(visit, site):
    page = visit(site, "upgrade.html#from=1.13&to=9.9")
    expect(page.locator("select[name=from]")).to_have_value("1.13.1")
    expect(page.get_by_role("alert")).to_contain_text("“9.9” is not in these results")


def test_what_is_this_error_by_keyboard(visit, site):
    page = visit(site)
    page.locator("textarea").fill(TRACEBACK)
    page.keyboard.press("Enter")
    hit = page.locator(".cards li").first
    expect(hit).to_contain_text(re.compile(r"Raises on \d.*modified by an inplace operation"))
    expect(hit).not_to_contain_text("DeepCTR")
    expect(page.locator(".cards")).to_contain_text("Change the weight only after backward")
    expect(page.locator(".cards")).to_contain_text("Multiply out of place")
    page.locator("textarea").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".behaviours").first).to_contain_text("modified by an inplace")
    page.go_back()
    expect(page.locator("textarea")).to_have_value(TRACEBACK)


def test_what_can_i_rely_on(visit, site):
    page = visit(site)
    page.get_by_label("My oldest release").select_option("1.10.2")
    page.get_by_role("button", name="Open the matrix").click()
    expect(page.locator("#totals")).to_contain_text("From 1.10.2")
    expect(page.locator("thead [data-versions~='1.9.1']")).to_be_hidden()
    everything = shown_cases(page)

    # Its silent change came in 1.9, and zero_grad's in 2.0.
    page.get_by_label("Kind of change").select_option("silent")
    silent = shown_cases(page)
    assert FULL_HOOK_PAGE in everything and FULL_HOOK_PAGE not in silent
    assert "cases/what-zero-grad-leaves.html" in silent
    assert shown_cases(visit(site, f"matrix.html#{page.url.partition('#')[2]}")) == silent

    page.go_back()
    expect(page.get_by_label("Kind of change")).to_have_value("")
    assert shown_cases(page) == everything


def test_the_filters_of_the_matrix_keep_what_the_findings_say(visit, site, published):
    changes = [c for c in published.changes(published.series[0]) if c.kind is not Kind.WORDING]
    expected = {
        "changed=on": {c.case for c in changes},
        "kind=breaks": {c.case for c in changes if c.kind is Kind.BREAKS},
        "area=hooks": {case for case in published.corpus.questions if case.area == "hooks"},
        "changed=on&to=1.9": {c.case for c in changes if c.after.build.release.release < (1, 10)},
        "q=full-hook-on-first-layer+sample": set(),
    }
    page = visit(site, "matrix.html")
    for state, cases in expected.items():
        page.goto(f"{site.as_uri()}/matrix.html#{state}")
        assert set(shown_cases(page)) == {case_page(case.id) for case in cases}, state


def test_what_exactly_happens(visit, site, published):
    page = visit(site, FULL_HOOK_PAGE, permissions=CLIPBOARD)
    lanes = page.locator(".timeline").first.locator("tr")
    expect(lanes.nth(0).locator(".step")).to_have_text(["weight hook", "ends"])
    expect(lanes.nth(1).locator(".step")).to_have_text(["≠module hook", "weight hook", "ends"])
    expect(page.locator(".behaviour .marked").first).to_contain_text("weight_grad = None")
    expect(page.locator(".said").first).to_contain_text("Full backward hook is firing")
    expect(page.locator(".remedy").first).to_contain_text(re.compile(r"(the same|Holds) on 1\.8"))
    expect(page.get_by_role("link", name="pytorch/pytorch#56693")).to_be_visible()
    expect(page.locator(".code", has_text="The command that")).to_contain_text(
        "torchmatrix matrix -k full-hook-on-first-layer --torch 1.8.1,1.9."
    )
    page.get_by_role("button", name="Copy: A script").click()
    expect(page.locator("#announcement")).to_have_text("Copied")
    script = case_script(published.corpus.cases["full-hook-on-first-layer"])
    assert page.evaluate("navigator.clipboard.readText()") == script


def test_the_matrix_and_a_case_read_without_javascript(visit, site):
    page = visit(site, "matrix.html", java_script_enabled=False)
    expect(page.locator("form")).to_be_hidden()
    page.locator(f"a[href='{FULL_HOOK_PAGE}']").click()
    expect(page.locator("h1")).to_have_text(FULL_HOOK)
    expect(page.locator(".timeline").first).to_contain_text("module hook")


def test_the_list_of_builds_never_reads_as_a_gpu_result(visit, site, published):
    text = visit(site, "builds.html").locator("main").inner_text()
    for results in published.results:
        assert results.label in text and (results.build.sha256 or "no hash") in text
    on_gpu = any(results.device == "cuda" for results in published.results)
    assert ("Nothing here was measured on a GPU" in text) != on_gpu
