"""Which causes can be detected, and the trial that holds a trigger to its cases."""

import textwrap

import pytest
from support import NEWEST, OLDEST, ROOT, torchmatrix

from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.measuring.triggers import TriggerTrial
from torchmatrix.corpus.triggers import load_triggers
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress
from torchmatrix.results.folder import read_folder

CORPUS, TRIGGERS = load_corpus(), load_triggers()


@pytest.fixture(scope="module")
def grave():
    """The causes that change a result, or make code raise."""
    findings = Findings(CORPUS, read_folder(ROOT / "reports"))
    changes = findings.changes(findings.series[0])
    kinds = (Kind.SILENT, Kind.BREAKS, Kind.REMOVED)
    return {cause for c in changes if c.by_torch and c.kind in kinds for cause in c.causes}


def test_every_silent_or_breaking_cause_has_a_trigger_or_a_reason(grave):
    assert sorted(grave - TRIGGERS.by_cause.keys()) == []


def test_nine_in_ten_of_them_have_a_trigger_and_so_has_every_common_one(grave):
    lacking = [cause for cause in sorted(grave) if not TRIGGERS.can_detect(cause)]
    assert len(lacking) <= 0.1 * len(grave), lacking
    assert [cause for cause in lacking if CORPUS.causes[cause].frequency == "common"] == []


def test_every_declaration_has_its_words_and_names_what_exists():
    for cause, declared in TRIGGERS.by_cause.items():
        showing = [case for case in CORPUS.questions if cause in case.causes.values()]
        names = {name for case in showing for name in (case.family, case.id)}
        assert names, cause
        for one in declared:
            assert one.text.endswith("."), (cause, one.trigger)
            assert names.issuperset(one.cases), (cause, one.trigger)
            assert one.remedy is None or one.remedy in CORPUS.cases, (cause, one.trigger)


def test_a_case_says_how_its_cause_is_detected():
    (condition,) = TRIGGERS.of_case("relu-saves-output", CORPUS.cases["edit-relu-output"])
    printed = " ".join(torchmatrix("show", "edit-relu-output").stdout.split())
    assert f"`torchmatrix check` reports it when this holds: {condition.text}" in printed


def test_the_trial_passes_a_true_trigger_and_fails_those_that_are_not(oldest, newest, tmp_path):
    source = '''
        from torchmatrix.probe.check.conditions import op
        from torchmatrix.probe.check.marks import trigger

        @trigger("relu-saves-output", calls=op("relu"))
        def by_its_name(call):
            """`relu` is called."""
            return "it is called"

        @trigger("sinc-zero-has-zero-gradient", calls="torch.cos")
        def on_another_call(call):
            """`cos` is called."""
            return "it is called"
        '''
    (tmp_path / "area").mkdir()
    (tmp_path / "area" / "loose_triggers.py").write_text(textwrap.dedent(source))
    triggers, true = load_triggers(tmp_path), "cumprod-saves-output"
    triggers.by_cause[true] = TRIGGERS.by_cause[true]
    request = Request(torch=f"{OLDEST},{NEWEST}", sources=configured_sources())
    offers = select_builds(request, Progress()).offers
    trial = TriggerTrial(CORPUS, triggers, list(triggers.by_cause))
    verdicts = trial.run(Engine(Store(), Progress()), offers)
    assert verdicts[true].faults == [] and verdicts[true].fired and verdicts[true].silent
    assert any("`by_its_name` fires in" in f for f in verdicts["relu-saves-output"].faults)
    assert verdicts["sinc-zero-has-zero-gradient"].faults[0].startswith("does not fire in")
