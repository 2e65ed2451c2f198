"""The edits in cases/, against what is stored of them in reports/."""

import contextlib

from support import NEWEST, OLDEST

from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.measuring.edits import EditMeasurement, applications, editor_of
from torchmatrix.corpus.rules.book import load_rules
from torchmatrix.corpus.rules.evidence import read_forms
from torchmatrix.corpus.rules.holding import holds
from torchmatrix.files import shipped
from torchmatrix.source.editing.documents import CannotEdit

MEASURE = f"run `python benchmarks/edits.py --source pypi --torch {OLDEST},latest`"


def test_what_the_edits_write_today_is_what_was_measured():
    measurement = EditMeasurement(load_corpus(), shipped("reports"))
    assert measurement.is_recorded(), MEASURE
    assert measurement.due_on(OLDEST) == measurement.due_on(NEWEST) == [], MEASURE


def test_each_edit_holds_between_some_releases():
    index = load_rules().index
    places = range(len(index.releases))
    idle = [
        (rule, number)
        for rule, edits in index.trials.items()
        for number, trials in enumerate(edits, start=1)
        if not any(holds(trials, start, [target]) for start in places for target in places)
    ]
    assert idle == []


def test_no_edit_fits_what_it_wrote():
    rules, again = load_rules(), []
    for one in applications(load_corpus(), read_forms()):
        with editor_of(one.edited.code) as editor:
            for site in editor.sites(rules.by_cause[one.rule.cause]):
                with contextlib.suppress(CannotEdit):
                    if site.rule.id == one.rule.id and editor.options(site, lambda *_: True):
                        again.append((site.rule.id, one.edited.case.id))
    assert again == []


def test_an_edit_that_lets_pickles_run_is_never_safe():
    edits = [edit for rule in load_rules().index.rules for edit in rule.edits]
    loading = [edit for edit in edits if "weights_only" in edit.set or "weights_only" in edit.add]
    assert loading
    assert all(edit.risk for edit in loading)
