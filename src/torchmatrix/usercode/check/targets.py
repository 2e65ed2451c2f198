"""What was measured of each target, as the program's guards ask about it."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.changes.apis import ApiHistory, Signature
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.firings import Firing, target_of
from torchmatrix.corpus.triggers import Detection
from torchmatrix.results.format import Results
from torchmatrix.source.evaluation import Target
from torchmatrix.usercode.check.known import Effect, KnownChanges

_ANSWERS = ("returned", "raised", "unavailable")


@dataclass
class Targets:
    """Judges a firing's guards on each release that its change reaches."""

    known: KnownChanges
    swept: Sequence[ApiHistory] = ()
    local_version: str = ""

    def guards_of(
        self, firing: Firing, effect: Effect, detection: Detection
    ) -> dict[Results, str | None]:
        edits = self.known.edits(effect, detection) if effect.is_upgrade else []
        guards = {}
        for end in effect.targets:
            version, cell = end.build.version, self.known.corpus.cell_of(end, effect.change.case)
            has, remedies = functools.partial(self._has, version), [e.remedy for e in edits]
            target = target_of(version + self.local_version, firing, cell, remedies, has)
            guards[end] = firing.guard_on(target)
        return guards

    def guard_of_misfit(self, firing: Firing, version: str, error: str | None) -> str | None:
        has = functools.partial(self._has, version)
        return firing.guard_on(Target(version + self.local_version, has, error))

    @functools.cached_property
    def _histories(self) -> list[ApiHistory]:
        return [*self.swept, *needed_by_cases(self.known.corpus, self.known.builds)]

    def _has(self, version: str, asked: str) -> bool | None:
        name, _, parameter = asked.rstrip(")").partition("(")
        answers = set()
        for history in self._histories:
            if f"{name}.".startswith(f"{history.name}.") and (on := history.build_for(version)):
                signature, is_itself = history.signatures[on], history.name == name
                if signature is None or (is_itself and parameter and signature.refuses(parameter)):
                    answers.add(False)
                elif is_itself and not signature.lacks and parameter in ("", *signature.names):
                    answers.add(True)
        return all(answers) if answers else None


def needed_by_cases(corpus: Corpus, builds: Sequence[Results]) -> list[ApiHistory]:
    """The cases' `needs`. A result names the first that a build lacks, and it has those before."""
    seen: dict[str, dict[Results, bool]] = defaultdict(dict)
    for case in (case for case in corpus.cases.values() if case.needs and not case.library):
        for results in builds:
            cell = corpus.cell_of(results, case)
            for need in case.needs if cell["outcome"] in _ANSWERS else ():
                seen[need][results] = need != cell.get("reason")
                if not seen[need][results]:
                    break
    histories = []
    for need, has in seen.items():
        name, _, parameter = need.rstrip(")").partition("(")
        lacking = Signature(lacks=frozenset([parameter])) if parameter else None
        if name.startswith("torch.") and "._C." not in name:
            found = {r: Signature() if has[r] else lacking for r in builds if r in has}
            histories.append(ApiHistory(name, dict(found.items())))
    return histories
