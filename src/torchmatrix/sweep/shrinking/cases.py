"""The cases that explain an example: at its boundary, of its kind, with a trigger that it fires."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torchmatrix.builds.build import Offer
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Boundary
from torchmatrix.corpus.causes import CaseChange
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.firings import Firing
from torchmatrix.corpus.triggers import Triggers, load_triggers
from torchmatrix.environments.runners import Runners
from torchmatrix.environments.store import Store
from torchmatrix.probe.cases import Case
from torchmatrix.results.folder import published_releases, read_published
from torchmatrix.sweep.examples import Example
from torchmatrix.sweep.names import same_api
from torchmatrix.sweep.shrinking.running import firings_on

_MOST_LINKED = 2


def link_cases(examples: Sequence[Example], runners: Runners, store: Store, offer: Offer) -> None:
    """A trigger fires on any release, so one build will do. It is asked anew, as cases change."""
    published = Findings(load_corpus(), read_published(set(map(str, published_releases()))))
    by_cause = defaultdict(list)
    for change in published.changes(published.series[0]):
        for cause in change.causes:
            by_cause[cause].append(change)
    triggers, due = load_triggers(), [one for one in examples if one.kind is not Kind.ADDED]
    scripts = [example.script for example in due]
    fired = firings_on(runners, store, offer, scripts, triggers.settings(by_cause))
    for example in due:
        cases = {
            case
            for firing in fired[example.script]
            for case in _explaining(example, firing, by_cause[firing.cause], triggers)
        }
        naming = {c for c in cases if any(same_api(api, example.api) for api in c.apis)}
        ranked = sorted(naming or cases, key=lambda case: (case.length, case.id))
        example.cases = list({c.family: c.id for c in ranked[::-1]}.values())[::-1][:_MOST_LINKED]


def _explaining(
    example: Example, firing: Firing, changes: Iterable[CaseChange], triggers: Triggers
) -> list[Case]:
    return [
        change.case
        for change in changes
        if change.kind is example.kind
        and change.boundary.overlaps(Boundary.between(example.before, example.after))
        and any(
            one.trigger == firing.trigger for one in triggers.of_case(firing.cause, change.case)
        )
    ]
