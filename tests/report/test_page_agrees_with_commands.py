"""The page answers as `diff` and `search` do."""

import json
import random
import re
from itertools import product

import pytest
from playwright.sync_api import expect
from queries import AT_LARGE, IN_A_RELEASE, QUERIES, UNRELATED, WARNING_THEN_ERROR
from support import made_up_findings, made_up_results, raised, returned, search, searcher_of

from torchmatrix.corpus.cards import cards_between, cards_of
from torchmatrix.corpus.corpus import Cause, Corpus
from torchmatrix.corpus.diff import Diff, fill_diff
from torchmatrix.corpus.findings import Findings
from torchmatrix.probe.cases import Case
from torchmatrix.probe.observation import failed
from torchmatrix.report.files import write_report
from torchmatrix.report.summary_markdown import card_markdown

DIFF_ON_PAGE = """([id, from, to, wording]) => {
  series = data.series.find((one) => one.id === id);
  const ends = [from, to].map((version) => series.versions.indexOf(version));
  const diff = lookUpDiff(series, ...ends, wording);
  const told = (edit) => (group) => [
    markdownItem(group, edit(group)),
    group.map((c) => [data.cases[c.case].id, c.kind, c.label])];
  return JSON.stringify([
    diff.groups.map(told((group) => lookUpEdit(series, ...ends, group))),
    diff.changedBack.map(told(() => ({}))),
    diff.notMeasured.map(({ id }) => id)]);
}"""
SEARCH_ON_PAGE = """(q) => JSON.stringify(answer(q).map(({ heading, note, hits }) =>
  [heading, note, hits.map((hit) => [hit.entry.id, hit.score, hit.cause, hit.wording?.where])]))"""
BEHAVIOURS = [
    returned("a", "b"),
    returned("b", "a"),
    returned(("a", {"x": 1.00004})),
    returned(("a", {"x": 1.000049})),  # the same as the last, within the tolerance
    returned(("a", {"x": 1.00007})),
    returned("a", "b", warnings=[("UserWarning", "this is going away")]),
    raised("no such thing"),
    raised("there is no such thing"),
    raised("no such thing", type="ValueError"),
    {"outcome": "crashed", "reason": "SIGSEGV"},
    {"outcome": "crashed", "reason": "SIGABRT"},
    {"outcome": "unavailable", "reason": "torch.compile"},
    returned("a") | {"library": "lib 2"},
    failed("timed out"),
]


def assert_diffs_agree(page, findings, series, pairs):
    def told(cards):
        return [
            [card_markdown(card), [[c.case.id, c.kind, c.label] for c in card.changes]]
            for card in cards
        ]

    for index, (start, end) in enumerate(pairs):
        wording = bool(index % 2)
        diff = fill_diff(findings, Diff(series, start, end))
        question = [series.id, start.build.version, end.build.version, wording]
        assert json.loads(page.evaluate(DIFF_ON_PAGE, question)) == [
            told(cards_between(findings, diff, with_wording=wording)),
            told(cards_of(findings, series, diff.changed_back)),
            [case.id for case in diff.not_measured],
        ], question


def test_diff_on_every_pair_of_made_up_releases(visit, tmp_path):
    chance = random.Random(0)
    versions = ["1.8.0", "1.8.1", "1.9.0", "1.11.0", "1.13.1", "2.0.0", "2.0.1", "2.1.0"]
    causes = [{}, {"1.9": "one", "2.0": "two"}, {"2.0": "two"}]
    cases = [Case(f"c{n // 2}[n={n}]", "?", causes=chance.choice(causes)) for n in range(60)]
    cases += [
        Case(f"cure{n}", f"Pass `{'ab'[n % 2]}={n}`.", remedy_of=[f"c{n // 2}"]) for n in range(40)
    ]
    choices = {case.id: chance.sample(BEHAVIOURS, 3) for case in cases}
    choices[cases[0].id] = BEHAVIOURS[2:5]
    choices |= {case.id: [*BEHAVIOURS[:2], BEHAVIOURS[5]] for case in cases[60:]}
    results = [
        made_up_results(
            version,
            {name: chance.choice(choices[name]) for name in choices},
            python="3.11" if version == "2.1.0" else "3.9",
        )
        for version in versions
    ]
    known = {"one": Cause("One.", frequency="niche"), "two": Cause("Two.", status="fixed bug")}
    findings = Findings(Corpus({case.id: case for case in cases}, known, {}), results)
    write_report(findings, tmp_path, with_results=False)
    page = visit(tmp_path, "upgrade.html")
    assert_diffs_agree(page, findings, findings.series[0], product(results, repeat=2))


def test_diff_on_published_releases(visit, site, published):
    page = visit(site, "upgrade.html")
    chance = random.Random(0)
    for series in published.series:
        members = series.measured
        pairs = [(members[0], members[-1]), *(chance.choices(members, k=2) for _ in range(6))]
        assert_diffs_agree(page, published, series, pairs if len(members) > 1 else [])


def as_another_user_meets_it(message):
    text = re.sub(r"\[[\d, ]*\]", "[64, 3, 7, 7]", message["text"])
    text = re.sub(r"\b\w+Backward\b", "ConvolutionBackward0", text)
    text = re.sub(r"version \d+", "version 41", text).replace("torch.Float", "torch.cuda.Half")
    return (
        "Traceback (most recent call last):\n"
        '  File "/lib/torch/_tensor.py", line 88, in <module>\n'
        f"    loss.backward()\n{message['type']}: {text}\n"
    )


def assert_searches_agree(page, searcher, queries):
    def told(hit):
        return [hit.entry.id, hit.score, hit.cause, hit.wording and hit.wording.where]

    for query in queries:
        sections = [[s.heading, s.note, list(map(told, s.hits))] for s in searcher.answer(query)]
        assert json.loads(page.evaluate(SEARCH_ON_PAGE, query)) == sections, query


def test_each_sort_of_query_is_answered_alike_on_both(visit, site, published):
    page = visit(site, "search.html")
    log = "\n".join(f"ValueError: no {'z' * length}" for length in range(9))
    others = ["marked as ready twice", "dropout in 1.7", "dropout is wrong after upgrading", log]
    queries = [*IN_A_RELEASE, *AT_LARGE, *UNRELATED[-7:], WARNING_THEN_ERROR, *others]
    assert_searches_agree(page, searcher_of(published), queries)
    page.locator("textarea").fill(WARNING_THEN_ERROR.replace(": ", "\x1b[0m:\xa0"))
    error, warning = (page.locator("#answer > section").nth(place) for place in range(2))
    expect(error).to_contain_text(re.compile("^KeyError: 'label'No case matches"))
    expect(warning.locator("li").first).to_contain_text("Warns on 2.4.0")
    page.locator("textarea").fill("my loss is different after upgrading")
    expect(page.locator("#answer .notice")).to_contain_text("torchmatrix check .")
    expect(page.locator("#answer li").first).to_contain_text("sets gradients to None")


@pytest.mark.slow
def test_published_wordings_find_their_cases_on_both(visit, site, published):
    searcher, wanted = searcher_of(published), {}
    for entry in searcher.index.entries:
        for wording in entry.wordings:
            if text := searcher.index.texts[wording.text]:
                query = as_another_user_meets_it({"type": wording.type, "text": text})
                wanted.setdefault(query, set()).add(entry.id)
    assert len(wanted) > 60
    wanted = dict(random.Random(0).sample(list(wanted.items()), 60))
    for query, cases in wanted.items():
        assert cases <= {hit.entry.id for hit in search(published, query)}, query
    words = ["hooks", "torch.nn.Module.zero_grad", "é", "", "a", "constructor"]
    page = visit(site, "search.html")
    assert_searches_agree(page, searcher, [*wanted, *words, *QUERIES, *UNRELATED])


def test_a_wording_leads_to_the_releases_of_every_wording():
    findings = made_up_findings(
        {
            "1.8.1": raised("hook 'double' has changed the size of value"),
            "1.9.1": raised("hook 'double' has changed the size of the value, which is wrong"),
            "1.10.2": returned(),
        }
    )
    (hit,) = search(findings, "RuntimeError: hook 'my_clipper' has changed the size of value")
    assert hit.wording.versions == ["1.8.1", "1.9.1"]
    assert search(findings, "RuntimeError: CUDA out of memory. Tried to allocate 2 GiB") == []


def test_an_error_of_another_series_and_a_crash_are_found():
    on_gpu = made_up_results("1.8.1", {"it": raised("an illegal memory access")}, device="cuda")
    crash = {"outcome": "crashed", "reason": "SIGSEGV"}
    findings = made_up_findings({"1.8.1": crash, "1.9.1": returned()}, on_gpu)
    assert search(findings, "RuntimeError: CUDA error: an illegal memory access was encountered")
    assert search(findings, "Segmentation fault (core dumped)")
