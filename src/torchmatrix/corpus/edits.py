"""The remedies of a case, as edits for someone who goes from one release to another."""

from dataclasses import dataclass

from torchmatrix.corpus.history import CaseHistory
from torchmatrix.corpus.remedy_text import PHRASES, advice_text
from torchmatrix.probe.cases import Case


@dataclass(frozen=True)
class Edit:
    """A remedy that was measured to hold on the release that one goes to."""

    remedy: Case
    keeps_today: bool  # it does there what the original does on the release that one comes from
    holds_today: bool
    warns: bool = False


def edits_for(history: CaseHistory, start: str, end: str) -> list[Edit]:
    """The best first."""
    edits = [
        Edit(found.remedy, start in found.keeps, start in found.holds_on, end in found.warns_on)
        for found in history.remedies
        if end in found.holds_on
    ]
    return sorted(edits, key=lambda edit: (not edit.keeps_today, not edit.holds_today))


def edit_text(edit: Edit, start: str, end: str) -> str:
    keeps, holds = edit.keeps_today, edit.holds_today
    return advice_text(edit.remedy.title, start, end, keeps=keeps, holds=holds, warns=edit.warns)


def no_edit_text(case: Case, end: str) -> str:
    return " ".join(filter(None, [PHRASES["none"].format(end=end), case.no_remedy]))


def price_of(remedy: Case) -> str | None:
    return None if remedy.price == "None." else remedy.price
