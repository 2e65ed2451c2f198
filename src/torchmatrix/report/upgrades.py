"""What `diff` answers for every two releases, in a form small enough for a page to hold.

A case's releases fall into stretches on which it observes exactly the same. `diff` answers alike
for any two releases of the same two stretches, so it is asked once per pair of stretches, and the
page only looks the answers up.
"""

import dataclasses
from collections.abc import Collection, Sequence
from itertools import groupby, permutations

from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.series import StoredSeries
from torchmatrix.corpus import edits, remedy_text, seed_text
from torchmatrix.corpus.cards import FAILING, Card, needs_edit
from torchmatrix.corpus.causes import CaseChange, group_by_cause
from torchmatrix.corpus.diff import Diff, fill_diff
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.history import CaseHistory
from torchmatrix.display.addresses import case_page
from torchmatrix.display.data import Json
from torchmatrix.probe.cases import Case
from torchmatrix.results.format import Results


class _Texts(dict[str, int]):
    """Numbers each text, since many changes share one."""

    def number(self, text: str) -> int:
        return self.setdefault(text, len(self))


def upgrade_data(findings: Findings) -> Json:
    texts = _Texts()
    return {
        "kinds": [kind.value for kind in Kind],
        "failing": FAILING,
        "editPhrases": remedy_text.PHRASES,
        "seeds": {
            "question": seed_text.QUESTION,
            "answers": seed_text.ANSWERS,
            "mostNamed": seed_text.MOST_NAMED,
        },
        "cases": [_case_data(findings, case) for case in findings.corpus.questions],
        "series": [
            _series_data(findings, series, texts)
            for series in findings.series
            if len(series.measured) > 1
        ],
        "texts": list(texts),
    }


def _case_data(findings: Findings, case: Case) -> Json:
    advice = (remedy.title for remedy in findings.corpus.remedies_of(case))
    return {
        "id": case.id,
        "title": case.title,
        "family": case.family,
        "words": " ".join([case.area, *case.apis, case.description, *advice]),
        "reported": bool(case.sources),
        "page": case_page(case.id),
        "noRemedy": case.no_remedy,
        "seeded": case.seeded and seed_text.seeded_name(case),
    }


def _series_data(findings: Findings, series: StoredSeries, texts: _Texts) -> Json:
    place = {member: index for index, member in enumerate(series.measured)}
    versions = [member.build.version for member in place]
    answers: dict[tuple[object, ...], tuple[int, CaseChange]] = {}

    def number(change: CaseChange) -> int:
        fields = tuple(value for name, value in vars(change).items() if name != "marks")
        return answers.setdefault(fields, (len(answers), change))[0]

    cases = []
    for case in findings.corpus.questions:
        history = findings.history(case, series)
        stretches = _stretches(history)
        corpus = dataclasses.replace(findings.corpus, cases={case.id: case})
        alone = Findings(corpus, [], findings.releases.known)
        pairs = {}
        for (i, one), (j, other) in permutations(enumerate(stretches), 2):
            diff = fill_diff(alone, Diff(series, one[0], other[0]))
            if diff.changes or diff.changed_back:
                pairs[f"{i} {j}"] = [
                    [*map(number, diff.changes)],
                    [*map(number, diff.changed_back)],
                ]
        found: Json = {
            "stretches": [[place[stretch[0]], place[stretch[-1]]] for stretch in stretches],
            "pairs": pairs,
        }
        if pairs:
            found["remedies"] = _remedies_data(history, versions, texts)
        if case.seeded:
            found |= {"note": history.processor_note, "alike": _alike(history, stretches)}
        cases.append(found)
    changes = [change for _, change in answers.values()]
    case_place = {case: index for index, case in enumerate(findings.corpus.questions)}
    grouping = {
        change: {"group": index, "order": order}
        for index, group in enumerate(group_by_cause(changes))
        for order, change in enumerate(group)
    }
    return {
        "id": series.id,
        "label": series.label,
        "versions": versions,
        "cases": cases,
        "changes": [
            {"case": case_place[change.case], "after": place[change.after], **grouping[change]}
            | _card_data(Card([change], findings.history(change.case, series)), texts)
            for change in changes
        ],
    }


def _card_data(card: Card, texts: _Texts) -> Json:
    return {
        "kind": card.kind.value,
        "label": card.lead.label,
        "sentence": texts.number(card.lead.account),
        "headline": texts.number(card.headline),
        "status": texts.number(card.status),
        "rarity": card.rarity,
        "needsEdit": int(needs_edit(card.lead, card.history)),
    }


def _remedies_data(history: CaseHistory, versions: list[str], texts: _Texts) -> list[Json]:
    return [
        {
            "title": texts.number(verdict.remedy.title),
            "price": texts.number(edits.price_of(verdict.remedy) or ""),
            "names": edits.names_in(verdict.remedy),
            "holds": _spans(verdict.holds_on, versions),
            "keeps": _spans(verdict.keeps, versions),
            "warns": _spans(verdict.warns_on, versions),
        }
        for verdict in history.remedies
    ]


def _spans(chosen: Collection[str], versions: Sequence[str]) -> list[list[int]]:
    """The first and the last place of each run of chosen versions."""
    runs = groupby(range(len(versions)), lambda index: versions[index] in chosen)
    places = [list(run) for is_chosen, run in runs if is_chosen]
    return [[run[0], run[-1]] for run in places]


def _alike(history: CaseHistory, stretches: list[list[Results]]) -> list[list[bool]]:
    """For each two stretches, whether a seeded case draws the same on both."""
    cells = [history.cell(stretch[0]) for stretch in stretches]
    return [[seed_text.draws_alike(one, other) for other in cells] for one in cells]


def _stretches(history: CaseHistory) -> list[list[Results]]:
    """The ranges, split wherever numbers differ at all, since that may show in a sentence."""
    stretches: list[list[Results]] = []
    for found in (found for found in history.ranges if found.measured):
        previous = None
        for member, seen in zip(found.members, found.observations, strict=True):
            shown = seen.get("events"), seen.get("reason")
            if shown != previous:
                stretches.append([])
            stretches[-1].append(member)
            previous = shown
    return stretches
