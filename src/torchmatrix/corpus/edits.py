"""The remedies of a case, as edits for someone who goes from one release to another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchmatrix.corpus.history import CaseHistory
from torchmatrix.corpus.remedy_text import PHRASES, advice_text
from torchmatrix.probe.cases import Case
from torchmatrix.text import CODE_SPAN


@dataclass(frozen=True)
class Edit:
    """A remedy that was measured to hold on the release that one goes to."""

    remedy: Case
    keeps_today: bool  # it does there what the original does on the release that one comes from
    holds_today: bool
    warns: bool = False
    case: Case | None = None  # where it was measured, if that is another case of the cause


def edits_for(history: CaseHistory, start: str, end: str) -> list[Edit]:
    """The best first."""
    edits = [
        Edit(found.remedy, start in found.keeps, start in found.holds_on, end in found.warns_on)
        for found in history.remedies
        if end in found.holds_on
    ]
    return sorted(edits, key=_rank)


def best_edit(histories: Sequence[CaseHistory], start: str, end: str) -> Edit | None:
    """Among the cases of one cause, the first case's own edit, unless another's serves better.

    That one must pass an argument that one of its own passes, or it may cure only its own case.
    Of several, the shortest is the most general.
    """
    lead, *others = histories
    own = edits_for(lead, start, end)
    names = {name for found in lead.remedies for name in names_in(found.remedy)}
    borrowed = [
        replace(edit, case=other.case) for other in others for edit in edits_for(other, start, end)
    ]
    akin = [edit for edit in borrowed if names.intersection(names_in(edit.remedy))]
    akin.sort(key=lambda edit: len(edit.remedy.title))
    return min(own + akin, key=_rank, default=None)


def _rank(edit: Edit) -> tuple[bool, bool]:
    return not edit.keeps_today, not edit.holds_today


def names_in(remedy: Case) -> list[str]:
    """The arguments that its advice passes."""
    return re.findall(r"(\w+)=", " ".join(CODE_SPAN.findall(remedy.title)))


def edit_text(edit: Edit, start: str, end: str) -> str:
    keeps, holds = edit.keeps_today, edit.holds_today
    text = advice_text(edit.remedy.title, start, end, keeps=keeps, holds=holds, warns=edit.warns)
    return f"{text} {PHRASES['borrowed'].format(case=edit.case.id)}" if edit.case else text


def no_edit_text(case: Case, end: str) -> str:
    return " ".join(filter(None, [PHRASES["none"].format(end=end), case.no_remedy]))


def price_of(remedy: Case) -> str | None:
    return None if remedy.price == "None." else remedy.price
