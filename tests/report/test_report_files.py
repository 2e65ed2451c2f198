"""What a report holds, read without a browser."""

import json
import re
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import made_up_findings, made_up_results, raised, returned, torchmatrix

from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.display.addresses import case_page
from torchmatrix.probe.cases import Case
from torchmatrix.probe.observation import failed
from torchmatrix.report.bands import bands_of, columns_of
from torchmatrix.report.behaviours import behaviours_of
from torchmatrix.report.files import write_report
from torchmatrix.report.overview import overview_of
from torchmatrix.report.summary_markdown import summary_markdown


def view_of(history):
    findings = made_up_findings(history)
    found = findings.history(findings.corpus.cases["it"], findings.series[0])
    return behaviours_of(found, bands_of(found))


def closed(schema):
    """The schema, refusing the fields that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return inner | {"additionalProperties": False} if "properties" in schema else inner


def test_the_schema_describes_every_field_of_the_published_report(site):
    schema = json.loads((site / "report.schema.json").read_bytes())
    report = json.loads((site / "report.json").read_bytes())
    jsonschema.validate(report, closed(schema))
    assert all((site / case["page"]).is_file() for case in report["cases"])
    del report["changes"][0]["kind"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report | {"cases": [], "series": []}, schema)


def test_every_link_within_the_site_leads_somewhere(site):
    targets = {
        (page.parent, address)
        for page in site.rglob("*.html")
        for address in re.findall(r'(?:href|src|action)="([^":#]+)[#"]', page.read_text("utf-8"))
    }
    assert len(targets) > 20
    assert [address for folder, address in targets if not (folder / address).is_file()] == []


def test_addresses_never_change():
    assert case_page("what-zero-grad-leaves") == "cases/what-zero-grad-leaves.html"
    assert case_page("loop[retain_graph=True]") == "cases/loop-retain-graph-true_24573d5f.html"


@given(st.text() | st.sampled_from(["nul", "../x", "a" * 300, "\ud800"]))
def test_any_id_gets_a_safe_address_of_its_own(name):
    assert re.fullmatch(r"cases/(?!nul\.)[a-z0-9][a-z0-9_-]{0,119}\.html", case_page(name))
    assert len({case_page(name + ending) for ending in ["", "a", "A", "[a]", "-a"]}) == 5


def test_bands_join_rewordings_and_never_bridge_a_gap():
    view = view_of(
        {
            "1.8.1": raised("no such thing"),
            "1.9.1": raised("there is no such thing"),
            "1.10.2": returned(("step", {"grad": {"tensor": [0.0]}})),
            "1.11.0": failed("timed out"),
            "1.12.1": returned(("step", {"grad": {"tensor": [0.0]}})),
            "1.13.1": returned(("step", {"grad": None})),
        }
    )
    assert [(band.span, band.label) for band in view.bands] == [
        ("1.8.1–1.9.1", "raises RuntimeError"),
        ("1.10.2", "grad: zeros"),
        ("1.11.0", "not measured"),
        ("1.12.1", "grad: zeros"),
        ("1.13.1", "grad: None"),
    ]
    assert [found.span for found in view.distinct] == ["1.8.1–1.9.1", "1.10.2, 1.12.1", "1.13.1"]
    assert [said.span for said in view.distinct[0].said] == ["1.8.1", "1.9.1"]


def test_patches_fold_into_their_minor_unless_they_differ():
    history = dict.fromkeys(["1.12.0", "1.12.1", "1.13.0"], returned("a"))
    view = view_of(history | dict.fromkeys(["1.13.1", "2.1.0"], returned("b")))
    columns = columns_of(view.history.series, view.bands, view.history.releases)
    assert [(c.minor, c.patches, c.after_gap) for c in columns.all] == [
        ("1.12", ".0–1", False),
        ("1.13", ".0", False),
        ("1.13", ".1", False),
        ("2.1", ".0", True),
    ]
    assert [columns.under(band) for band in view.bands] == [range(2), range(2, 4)]


def test_a_lane_marks_what_is_new_changed_or_lost():
    view = view_of(
        {
            "1.8.1": returned("a", ("b", {"x": 1})),
            "1.9.1": returned("a", ("b", {"x": 2}), "c"),
            "1.10.2": returned(("b", {"x": 2}), "c"),
        }
    )
    marks = [[(s.name, s.lost) for s in lane.steps if s.differs] for lane in view.lanes]
    assert marks == [[("b", False)], [("b", False), ("c", False)], [("a", True)]]


def test_the_chart_blames_no_release_for_a_change_within_a_gap():
    history = {"1.8.1": returned("a"), "1.9.1": failed("timed out"), "1.10.2": returned("b")}
    findings = made_up_findings(history | {"1.11.0": returned("c")})
    findings.series[0].members[1].cases["other"] = returned()
    bars = overview_of(findings, findings.series[0]).bars
    assert {bar.minor: bar.total for bar in bars} == {"1.9": 0, "1.10": 0, "1.11": 1}


def test_the_summary_stays_under_the_limit_of_a_job_summary():
    cases = {f"c{n}": Case(f"c{n}", "é" * 20_000) for n in range(40)}
    results = [made_up_results(v, dict.fromkeys(cases, returned(v))) for v in ("2.0.1", "2.1.2")]
    summary = summary_markdown(Findings(Corpus(cases, {}, {}), results))
    assert 900_000 < len(summary.encode()) < 2**20
    assert "The rest is left out" in summary


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a browser is a shell script")
def test_report_opens_its_page_and_installs_nothing(cache, tmp_path, monkeypatch):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opened\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    torchmatrix("report", "-k", "what-zero-grad-leaves", "--out", "out", "--open")
    assert (tmp_path / "opened").read_text().strip() == (tmp_path / "out/index.html").as_uri()
    assert "is now None, not zeros" in (tmp_path / "out/summary.md").read_text("utf-8")
    assert {folder.name for folder in cache.glob("*/*")} <= {"apis", "cases", "published"}


def test_a_report_is_written_again_only_when_something_it_shows_has_changed(tmp_path):
    def written(history, title="Does it?"):
        findings = made_up_findings(history)
        findings.corpus.cases["it"].title = title
        before = page.stat().st_ino if page.exists() else None
        write_report(findings, out, with_results=True)
        return page.stat().st_ino != before

    out = tmp_path / "out"
    page = out / "index.html"
    history = {"1.8.1": returned("a"), "1.9.1": returned("b")}
    assert written(history)
    assert not written(history)
    assert written(history, "Does it now?")
    assert written(history)
    (out / "summary.md").unlink()
    assert written(history)
    (out / "summary.md").write_text("edited")
    assert written(history)
    assert written(history | {"1.9.1": returned("c")})
