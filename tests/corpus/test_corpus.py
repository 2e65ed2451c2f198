"""The cases, and what is published about them."""

import json
import re
import shlex

import pytest
from packaging.version import Version
from support import NEWEST, OLDEST, ROOT, search, torchmatrix

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.matrix.text import summary_lines
from torchmatrix.results.folder import read_folder, read_published
from torchmatrix.text import count


@pytest.fixture(scope="module")
def findings():
    return Findings(load_corpus(), read_folder(ROOT / "reports"))


def histories(findings):
    return [findings.history(case, findings.series[0]) for case in findings.corpus.questions]


def needs_explaining(change):
    return change.by_torch and change.kind not in (Kind.ADDED, Kind.WORDING)


def test_every_case_is_current_on_the_builds_that_tests_use():
    torchmatrix("publish", "--check", "--source", "pypi", "--torch", f"{OLDEST},{NEWEST}")


def test_results_that_nobody_can_measure_again_are_not_held_to_be_current(findings):
    (on_gpu,) = (one for one in findings.results if one.build.source == "interpreter")
    others = [one for one in findings.results if one.build.version == on_gpu.build.version]
    done = torchmatrix("publish", "--check", "--torch", on_gpu.build.version)
    assert f"current on {count(len(others) - 1, 'build')}" in done.stdout


def test_a_case_that_needs_a_gpu_is_shown_as_a_gpu_ran_it(findings):
    case = next(case for case in findings.corpus.questions if case.only_on == "cuda")
    assert "needs a GPU" not in torchmatrix("show", case.id).stdout
    assert "needs a GPU" in torchmatrix("show", case.id, "--series", "pypi").stdout


def test_every_case_says_what_it_asks(findings):
    assert [case.fault for case in findings.corpus.cases.values() if case.fault] == []
    questions = findings.corpus.questions
    assert [case.id for case in questions if not (case.description and case.apis)] == []
    assert len({case.title for case in questions}) == len(questions)


def test_no_case_looks_at_the_version():
    files = ROOT.glob("cases/*/*.py")
    looks = re.compile(r"torch\.(__version__|version)|sys\.version")
    assert [path.name for path in files if looks.search(path.read_text("utf-8"))] == []


def test_a_cause_names_a_boundary_that_was_measured(findings):
    unfounded = [
        (history.case.id, version)
        for history in histories(findings)
        for version in history.case.causes
        if not any(
            change.before.build.release < Version(version) <= change.after.build.release
            for sibling in findings.corpus.find(history.case.family)
            for change in findings.history(sibling, history.series).changes
        )
    ]
    assert unfounded == []


def test_causes_and_their_table_agree(findings):
    used = {cause for case in findings.corpus.questions for cause in case.causes.values()}
    assert used == set(findings.corpus.causes)


def explained_so_far(findings):
    """A release that has just been measured may change something before anyone explains it."""
    newest = max(Version(v) for case in findings.corpus.questions for v in case.causes)
    changes = findings.changes(findings.series[0])
    return [c for c in changes if needs_explaining(c) and c.after.build.release <= newest]


def test_every_change_has_a_cause(findings):
    assert [(c.case.id, c.label) for c in explained_so_far(findings) if not c.causes] == []


def test_every_change_has_a_remedy_that_holds_or_a_plain_none(findings):
    def has_remedy(case):
        return any(v.holds_on for v in findings.history(case, findings.series[0]).remedies)

    changed = {change.case for change in explained_so_far(findings)}
    assert sorted(case.id for case in changed if not (case.no_remedy or has_remedy(case))) == []


def test_every_remedy_states_its_price(findings):
    remedies = [case for case in findings.corpus.cases.values() if case.remedy_of]
    assert remedies
    assert [case.id for case in remedies if not (case.price or "").endswith(".")] == []


def test_a_remedy_is_shown_with_its_price_and_the_behaviour_that_it_keeps(findings):
    price = findings.corpus.cases["what-zero-grad-leaves-remedy"].price
    shown = " ".join(torchmatrix("show", "what-zero-grad-leaves").stdout.split())
    assert f"keeps the behaviour of 1.8.0–1.13.1) Price: {price}" in shown
    assert "Price: " in torchmatrix("diff", "1.13", "2.0", "--all").stdout
    remedies = json.loads(torchmatrix("diff", "1.13", "2.0", "--json").stdout)["remedies"]
    (remedy,) = [one for one in remedies if one["case"] == "what-zero-grad-leaves"]
    assert (remedy["price"], remedy["keeps"][-1]) == (price, "1.13.1")


@pytest.mark.parametrize(
    ("case", "start", "end", "kind"),
    [
        ("fused-step-between-backwards", "2.3", "2.4", "silent"),
        ("reentrant-checkpoint-returns-list", OLDEST, NEWEST, "silent"),
        ("foreach-update-before-backward", NEWEST, OLDEST, "silent"),
        ("assigning-a-number-to-grad", OLDEST, NEWEST, "wording"),
    ],
)
def test_a_wrong_result_is_no_fix_and_another_error_no_break(case, start, end, kind):
    changes = json.loads(torchmatrix("diff", start, end, "--json", "--all").stdout)["changes"]
    assert [change["kind"] for change in changes if change["case"] == case] == [kind]


def test_the_two_best_known_changes_are_silent():
    def kinds(start, end):
        changes = json.loads(torchmatrix("diff", start, end, "--json").stdout)["changes"]
        return {change["case"]: (change["kind"], change["sentence"]) for change in changes}

    assert kinds("1.8", "1.9")["full-hook-on-first-layer"] == (
        "silent",
        "`module hook` now fires, before `weight hook`",
    )
    assert kinds("1.13", "2.0")["what-zero-grad-leaves"] == (
        "silent",
        "at `after zero_grad`, `grad` is now None, not zeros",
    )


def test_any_wording_of_an_error_finds_its_case(findings):
    texts = {
        (history.case, found.observation["error"]["text"])
        for history in histories(findings)
        for found in history.ranges
        if "a second time" in found.observation.get("error", {}).get("text", "")
    }
    cases, wordings = map(set, zip(*texts, strict=True))
    assert len(wordings) >= 3
    for text in wordings:
        pasted = f'Traceback:\n  File "train.py", line 3\n    loss.backward()\nRuntimeError: {text}'
        assert {case.id for case in cases} <= {hit.entry.id for hit in search(findings, pasted)}


def test_published_results_hold_no_address():
    built_in = r"conda\b|pip-req-build"  # torch's own texts say where conda-forge compiled it
    folders = rf"(?<![\w.])/(root|home|Users|tmp|var|opt|work)/(?!{built_in})"
    local = re.compile(rf"{folders}|\b0x[0-9a-f]{{6}}|://\S*\.(whl|conda|bz2)")
    found = {
        path.name: local.search(path.read_text("utf-8")) for path in ROOT.glob("reports/*.json")
    }
    assert {name: match[0] for name, match in found.items() if match} == {}


def documented_commands():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        pattern = r"^\$ torchmatrix ((?:diff|search|show|report) .*)\n((?:(?![$`]).*\n)*)"
        yield from re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize(("command", "shown"), list(documented_commands()), ids=lambda x: x[:40])
def test_documented_commands_print_what_the_docs_show(command, shown, tmp_path):
    printed = " ".join(torchmatrix(*shlex.split(command), cwd=tmp_path).stdout.split())
    assert printed
    assert "No case matches" not in printed
    # A new release lengthens the spans, so what follows them is not compared.
    for passage in re.split(r"\.\.\.|(?<=–)[\d.]+", shown):
        assert " ".join(passage.split()) in printed


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_a_series_is_named_by_its_kind_before_its_device(findings, kind):
    assert {series.kind for series in findings.series_matching(kind)} == {kind}


def test_the_commonest_error_finds_the_plainest_case_first(findings):
    error = "RuntimeError: Trying to backward through the graph a second time"
    assert search(findings, error)[0].entry.id == "backward-twice"


def test_a_run_on_few_builds_casts_no_doubt_on_a_published_remedy():
    few = Findings(load_corpus(), read_published([OLDEST, NEWEST]))
    assert "holds on no build" not in "\n".join(summary_lines(few, everything=False))


@pytest.mark.parametrize(
    ("error", "case"),
    [
        ("element 0 of tensors does not require grad", "backward-from-rebuilt-loss"),
        ("grad can be implicitly created only for scalar outputs", "backward-from-unreduced-loss"),
        ("One of the differentiated Tensors does not require grad", "grad-of-plain-input"),
    ],
)
def test_a_common_error_finds_its_case_first(findings, error, case):
    assert search(findings, f"RuntimeError: {error}")[0].entry.id == case


def test_an_import_that_torch_has_removed_is_an_answer_and_no_hole():
    """It raises on both of these releases, and is not for that a broken case."""
    torchmatrix("diff", "2.1", "2.2", "-k", "importing-six", "--fail-on", "silent")
