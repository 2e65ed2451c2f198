"""All that one upgrade shows. It is whole at any moment, in case of an interruption."""

from dataclasses import dataclass, field

from torchmatrix.builds.build import Build
from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.upgrade.comparing import Comparison, Verdict
from torchmatrix.usercode.upgrade.drafts import Draft


@dataclass(frozen=True)
class Edit:
    """One edit of the patch, or one that was withdrawn. `at` is in the user's own files."""

    at: str
    cause: str
    text: str
    risk: str = ""  # why it is unsafe
    price: str = ""
    doubt: str = ""  # why it is unproven, or was withdrawn


@dataclass(frozen=True)
class Chore:
    """What is left to do by hand, though the run may not show it."""

    at: str
    cause: str
    what: str
    why_not_edited: str


@dataclass
class Outcome:
    """The patch so far, and what is known of it."""

    name: str
    old: Build
    new: Build
    draft: Draft = field(default_factory=Draft)
    edits: list[Edit] = field(default_factory=list)
    withdrawn: list[Edit] = field(default_factory=list)
    chores: list[Chore] = field(default_factory=list)
    pins: Draft = field(default_factory=Draft)
    pin_edits: list[Edit] = field(default_factory=list)
    pin_chores: list[Chore] = field(default_factory=list)
    comparison: Comparison | None = None  # of the draft on the two builds
    holes: list[Omission] = field(default_factory=list)  # outside that comparison
    notes: list[str] = field(default_factory=list)
    is_interrupted: bool = False

    @property
    def patched(self) -> Draft:
        return self.draft.then(self.pins.files.values())

    @property
    def verdict(self) -> Verdict:
        verdict = self.comparison.verdict if self.comparison else Verdict.NOT_COMPARED
        return Verdict.NOT_COMPARED if self.holes and verdict.is_proof else verdict

    @property
    def differences(self) -> list[ScriptChange]:
        return self.comparison.differences if self.comparison else []

    @property
    def coverage(self) -> Coverage:
        own = self.comparison.coverage if self.comparison else Coverage()
        return Coverage(own.compared, [*self.holes, *own.holes], own.left_out)
