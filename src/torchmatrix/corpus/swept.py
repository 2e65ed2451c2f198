"""The rules that the sweep has found for changes which no case explains, as `check` reads them."""

from pathlib import Path

import msgspec

from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Boundary
from torchmatrix.files import shipped
from torchmatrix.probe.sweep.conditions import Rule

RULES_FILE = Path("sweep", "rules.json")  # in reports/


class Outcome(msgspec.Struct, omit_defaults=True):
    """Releases on which a rule's script does the same."""

    releases: list[str]
    shown: str  # what it prints, in one line, or its error
    fails: bool = False


class SweptRule(msgspec.Struct):
    """A condition on a call, and what a call that meets it does on each release."""

    api: str
    before: str
    after: str
    what: str  # what a call that meets it is like
    example: str  # such as "the output of `F.softshrink(tensor([nan]))`"
    rule: Rule
    outcomes: list[Outcome]

    def outcome_on(self, release: str) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if release in outcome.releases), None)

    def harm_between(self, start: str, target: str) -> Kind | None:
        old, new = self.outcome_on(start), self.outcome_on(target)
        if not (old and new) or old is new or old.fails:
            return None
        if not Boundary.between(start, target).overlaps(Boundary.between(self.before, self.after)):
            return None
        return Kind.BREAKS if new.fails else Kind.SILENT


def swept_rules() -> list[SweptRule]:
    path = shipped("reports") / RULES_FILE
    return msgspec.json.decode(path.read_bytes(), type=list[SweptRule]) if path.exists() else []
