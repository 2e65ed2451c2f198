"""What was measured of each target, as the program's guards ask about it."""

import functools
from dataclasses import dataclass

from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.apis.faults import Fault
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.corpus.firings import Firing, target_of
from torchmatrix.corpus.triggers import Detection
from torchmatrix.results.format import Results
from torchmatrix.source.evaluation import Target
from torchmatrix.usercode.check.known import Effect, KnownChanges


@dataclass
class Targets:
    """Judges a firing's guards on each release that its change reaches."""

    known: KnownChanges
    local_version: str = ""

    def guards_of(
        self, firing: Firing, effect: Effect, detection: Detection
    ) -> dict[Results, str | None]:
        edits = self.known.edits(effect, detection) if effect.is_upgrade else []
        guards = {}
        for end in effect.targets:
            version, cell = end.build.version, self.known.corpus.cell_of(end, effect.change.case)
            has, remedies = (
                functools.partial(api_table().has, release=version),
                [e.remedy for e in edits],
            )
            target = target_of(version + self.local_version, firing, cell, remedies, has)
            guards[end] = firing.guard_on(target)
        return guards

    def guard_of_fault(self, firing: Firing, version: str, fault: Fault) -> str | None:
        def has(asked: str) -> bool | None:
            """`.name` is asked of the object that lacks it."""
            is_gone = fault.kind is Kind.REMOVED and asked == f".{fault.name.rpartition('.')[2]}"
            return False if is_gone else api_table().has(asked, version)

        return firing.guard_on(Target(version + self.local_version, has, fault.error, fault.what))
