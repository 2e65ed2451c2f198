"""Every relative link and anchor in the Markdown files leads somewhere."""

import re

from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/**/README.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each as the file that it leads to, and the anchor in that file."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code):
        yield (page.parent / path if path else page).resolve(), anchor


def broken_links(page):
    return [
        (target.name, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_every_link_resolves():
    assert {page: broken for page in PAGES if (broken := broken_links(page))} == {}


def test_every_page_of_the_docs_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links(page) if target != page.resolve()}
    assert [page for page in ROOT.glob("docs/**/*.md") if page.resolve() not in linked] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## The `--all` option\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [`b`](other.md#the---all-option) [c](https://example.org) `d[0](x)`\n"
        "[e](gone.md) [f](other.md#a-comment) [g](#bottom)\n"
    )
    assert broken_links(page) == [("gone.md", ""), ("other.md", "a-comment"), ("page.md", "bottom")]
