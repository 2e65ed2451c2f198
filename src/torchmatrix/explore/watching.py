"""Run shrunk programs under the triggers, on the builds between which they change."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torchmatrix.builds.build import Offer
from torchmatrix.corpus.causes import CaseChange
from torchmatrix.corpus.firings import firings_in
from torchmatrix.corpus.measuring.probing import Probe
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.explore.known import Fired, Known
from torchmatrix.text import count


def watch(
    changes: Sequence[CaseChange],
    known: Known,
    offers: Sequence[Offer],
    engine: Engine,
    timeout: float,
) -> dict[CaseChange, set[Fired]]:
    """What fires on either side of each change, since a program may crash on one of them."""
    causes = {change: known.causes_at(change.boundary) for change in changes}
    due = defaultdict(list)
    for change in filter(causes.get, changes):
        for side in (change.before, change.after):
            due[side.build].append(change)
    fired: dict[CaseChange, set[Fired]] = {change: set() for change in changes}

    def work(environment: Environment) -> str:
        here = due[environment.build]
        wanted = sorted(set().union(*(causes[change] for change in here)))
        cases = {change.case.id: change.case for change in here}
        settings = known.triggers.settings(wanted) | {"causes": dict.fromkeys(cases, wanted)}
        seen: dict[str, Any] = {}
        probe = Probe(environment, engine.store, "cpu", timeout, triggers=settings)
        probe.run(list(cases.values()), seen.__setitem__)
        for change in here:
            entries = seen[change.case.id].get("watched", {}).get("entries", [])
            fired[change] |= {(firing.cause, firing.trigger) for firing in firings_in(entries)}
        return f"{count(len(cases), 'program')} under the triggers"

    # A finding stands without its cause, and is then shown as new.
    engine.run([offer for offer in offers if offer.build in due], work, lambda *_: None)
    return fired
