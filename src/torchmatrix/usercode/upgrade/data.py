"""An upgrade as JSON. Fields may be added, and never taken away."""

from torchmatrix import __version__
from torchmatrix.display.data import Json, build_data
from torchmatrix.usercode.script.data import script_change_data
from torchmatrix.usercode.trace.reproducers import Reproducers
from torchmatrix.usercode.upgrade import text
from torchmatrix.usercode.upgrade.outcome import Edit, Outcome
from torchmatrix.usercode.upgrade.patch_file import PatchFile


def upgrade_data(outcome: Outcome, patch: PatchFile, reproducers: Reproducers) -> Json:
    return {
        "torchmatrix": __version__,
        "script": outcome.name,
        "verdict": outcome.verdict.value,
        "sentence": text.verdict_text(outcome),
        "old": build_data(outcome.old),
        "new": build_data(outcome.new),
        "patch": patch.text,
        "patch_file": str(patch.path) if patch.content else None,
        "edits": [
            _edit_data(edit) | {"proven": not edit.doubt, "unproven": edit.doubt or None}
            for edit in text.edits_of(outcome)
        ],
        "withdrawn": [_edit_data(edit) | {"why": edit.doubt} for edit in outcome.withdrawn],
        "changes": [script_change_data(one, reproducers) for one in outcome.differences],
        "left": [
            {"at": one.at, "cause": one.cause, "what": one.what, "no_fix": one.why_not_edited}
            for one in [*outcome.chores, *outcome.pin_chores]
        ],
        "interrupted": outcome.is_interrupted,
        "coverage": outcome.coverage.as_data(),
        "notes": text.notes_of(outcome),
    }


def _edit_data(edit: Edit) -> Json:
    data = {"at": edit.at, "cause": edit.cause, "edit": edit.text, "safe": not edit.risk}
    return data | {"risk": edit.risk or None, "price": edit.price or None}
