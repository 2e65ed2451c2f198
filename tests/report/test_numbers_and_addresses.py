"""Numbers lead to pages that agree, and a view survives filters, Back and another series."""

import re
from collections import Counter

from playwright.sync_api import expect
from support import made_up_findings, returned

from torchmatrix.builds.spec import minor_of
from torchmatrix.display.addresses import case_page
from torchmatrix.report.files import write_report

CONDA = "conda-forge-cpu-linux-x86_64-on-cpu"
EVERY_CARD = """() => {
  for (const button of $$("section button")) button.click();
  return $$("section:not(#changed-back) .when").map((when) => $(".kind", when).textContent);
}"""


def numbers_in(text):
    return [int(number) for number in re.findall(r"\d+", text)]


def range_of(page):
    return [page.locator(f"select[name={name}]").input_value() for name in ("from", "to")]


def test_each_number_of_the_overview_is_that_of_the_page_that_it_leads_to(visit, site):
    page = visit(site)
    bars = page.locator(".chart a").evaluate_all("all => all.map(a => [a.href, a.title, a.text])")
    total, silent = numbers_in(page.locator("#total").inner_text())
    (whole,) = numbers_in(page.locator("#whole").inner_text())
    whole_address = page.locator("#whole").evaluate("link => link.href")

    page.locator("#total").click()
    expect(page.locator("#totals")).to_contain_text(f"{total} changes: {silent} silent")
    expect(page.locator(".worst > li")).to_have_count(total)
    expect(page.locator(".worst .silent")).to_have_count(silent)
    assert f": {total} changes." in (site / "summary.md").read_text("utf-8")

    page.goto(whole_address)
    expect(page.locator("#totals")).to_contain_text(f": {whole} changes")
    assert len(page.evaluate(EVERY_CARD)) == whole
    assert len(bars) > 20
    for address, title, text in bars:
        number = numbers_in(text)[-1]
        ends = re.search(r"from (\S+ to \S+):", title)[1]
        page.goto(address)
        expect(page.locator("#totals")).to_contain_text(f"{ends}: {number or 'no'} change")
        kinds = Counter(page.evaluate(EVERY_CARD))
        assert kinds.total() == number, title
        assert f": {kinds['silent']} silent, {kinds['breaks']} breaks" in title


def test_the_filter_reads_remedies_and_an_empty_result_is_no_all_clear(visit, site):
    page = visit(site, "upgrade.html#from=1.13&to=2.0")
    everything = page.locator("#totals b").inner_text()
    page.get_by_label("Area, API or words").fill("set_to_none")
    expect(page.locator(".change h3").first).to_contain_text("sets gradients to None by default")
    page.get_by_label("Area, API or words").fill("zzzz")
    expect(page.locator("#totals b")).to_have_text(
        f"{everything}, of which none matches the filter"
    )
    expect(page.locator("#answer")).to_contain_text("no all-clear")
    assert "no all-clear" in page.evaluate("markdown()")
    page.get_by_role("link", name="Clear the filter").click()
    expect(page.locator("#totals b")).to_have_text(everything)
    page.goto(f"{site.as_uri()}/matrix.html#q=zzzz")
    expect(page.locator("#totals")).to_contain_text("no all-clear")


def test_back_keeps_what_was_expanded_and_the_place(visit, site):
    page = visit(site, "upgrade.html#from=1.8&to=2.4")
    page.locator("#silent").get_by_role("button", name="Show the other").click()
    cards = page.locator("#silent .change").count()
    page.locator("#silent summary").last.click()
    link = page.locator("#silent details[open] a").first
    link.click()
    expect(page.locator("#reproduce")).to_be_attached()
    page.go_back()
    expect(page.locator("#silent .change")).to_have_count(cards)
    expect(link).to_be_in_viewport()

    page.goto(f"{site.as_uri()}/builds.html")
    page.locator(".cards summary").first.click()
    page.locator(".cards details[open] a").first.click()
    expect(page.locator("#reproduce")).to_be_attached()
    page.go_back()
    expect(page.locator(".cards details[open]")).to_have_count(1)


def test_another_series_keeps_the_range(visit, site):
    page = visit(site, "upgrade.html#from=1.13.0&to=2.0.1")
    page.get_by_label("Flavour and device").select_option(CONDA)
    assert range_of(page) == ["1.13.1", "2.0.0"]
    expect(page.get_by_role("alert")).to_contain_text("“2.0.1” is not in these results")
    page.goto(f"{site.as_uri()}/matrix.html#from=1.13.0&to=2.0.1")
    page.get_by_role("link", name="conda-forge").click()
    expect(page.locator("#totals")).to_contain_text("From 1.13.1 to 2.0.0")


def test_an_absent_release_gives_way_to_a_neighbour_that_cuts_nothing_off(visit, site):
    page = visit(site, "upgrade.html")
    for state, shown in {
        "from=1.13.7&to=2.4.9": ["1.13.1", "2.4.1"],
        "from=1.14&to=2.4": ["1.13.1", "2.4.1"],
        "from=2.4&to=1.14": ["2.4.1", "1.13.1"],
        "from=2.1.0%2Bcu121&to=2.3": ["2.1.0", "2.3.1"],
        f"from=2.2&to=2.11&series={CONDA}": ["2.1.2", "2.12.1"],
    }.items():
        page.goto(f"{site.as_uri()}/upgrade.html#{state}")
        expect(page.locator("#totals")).to_contain_text(" to ".join(shown))
        expect(page.get_by_role("alert")).to_contain_text("is not in these results")


def test_a_case_names_what_to_install_and_the_device_that_it_needs(visit, site, published):
    cases = published.corpus.questions
    page = visit(site, case_page(next(c.id for c in cases if c.library == "opacus-before-fix")))
    expect(page.locator("main")).to_contain_text("needs torch and opacus==1.1.1")
    expect(page.locator("main")).not_to_contain_text("needs torch and opacus-before-fix")
    page.goto(f"{site.as_uri()}/{case_page(next(c.id for c in cases if c.only_on == 'cuda'))}")
    commands = page.locator("pre", has_text="torchmatrix matrix").all_text_contents()
    assert commands and all(command.endswith("--device cuda") for command in commands)
    assert all("--flavor cuda" in command or "--python" in command for command in commands)


def test_the_builds_page_names_the_minors_that_a_series_lacks(visit, site, published):
    (series,) = [series for series in published.series if series.id == CONDA]
    lacking = set(map(minor_of, published.releases.known))
    lacking -= {minor_of(member.build.release) for member in series.members}
    named = visit(site, "builds.html").locator(".missing", has_text="conda-forge").locator("b")
    assert set(named.inner_text().split(", ")) == lacking != set()


def test_inconclusive_is_explained_where_it_is_counted(visit, site):
    page = visit(site, "matrix.html")
    expect(page.locator("#totals")).to_contain_text("inconclusive")
    expect(page.get_by_text("A case is inconclusive if")).to_be_visible()
    page.get_by_label("Changed only", exact=True).check()
    expect(page.get_by_text("A case is inconclusive if")).to_be_hidden()


def test_an_ignored_warning_is_shown_and_never_denied(visit, tmp_path):
    noise = [("UserWarning", "Failed to initialize NumPy")]
    findings = made_up_findings({"3.0.0": returned("a"), "3.1.0": returned("a", warnings=noise)})
    write_report(findings, tmp_path, with_results=False)
    page = visit(tmp_path, "cases/it.html")
    expect(page.locator("main")).not_to_contain_text("no warning")
    page.get_by_text("which no comparison counts").click()
    expect(page.locator(".said")).to_contain_text("on 3.1.0 Failed to initialize NumPy")
