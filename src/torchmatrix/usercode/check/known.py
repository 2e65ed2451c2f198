"""What the published results say of each cause along a route."""

from collections import defaultdict
from dataclasses import dataclass, replace

from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Boundary
from torchmatrix.corpus.causes import CaseChange, declared_causes
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.diff import Diff, fill_diff
from torchmatrix.corpus.edits import Edit, edits_for
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.triggers import Detection, Triggers
from torchmatrix.errors import BadRequest
from torchmatrix.probe.cases import Case
from torchmatrix.results.folder import published_releases
from torchmatrix.results.format import Results
from torchmatrix.usercode.check.route import Route

_NO_TRIGGER = "It has no trigger."
_NO_CAUSE = "It has no cause, and so no trigger."


@dataclass(frozen=True)
class Effect:
    """What one cause does to one case, in one direction from the user's release."""

    change: CaseChange  # of the kind that the user meets, across the cause's own boundary
    targets: list[Results]  # those on which the case then differs, the nearest first

    @property
    def is_upgrade(self) -> bool:
        return self.change.before.build.release < self.change.after.build.release


class KnownChanges:
    """The measured changes from a route's start to its targets, by cause."""

    def __init__(self, corpus: Corpus, triggers: Triggers, route: Route) -> None:
        self.corpus, self._triggers = corpus, triggers
        self._findings = Findings(corpus, route.measured.results, published_releases())
        wanted = {route.start, *route.targets}
        self._series = max(self._findings.series, key=lambda s: len(wanted & {*s.versions}))
        members = {member.build.version: member for member in self._series.members}
        if absent := wanted - members.keys():
            raise BadRequest(f"no one series of the results has {min(absent)} and the others")
        self._start = members[route.start]
        self._effects: dict[str, dict[tuple[Case, bool, Kind], Effect]] = defaultdict(dict)
        self._without_cause: dict[str, None] = {}
        self.unmeasured: set[str] = set()  # causes whose cases lack a result that they should have
        for version in route.nearest_first:
            self._add(fill_diff(self._findings, Diff(self._series, self._start, members[version])))

    @property
    def builds(self) -> list[Results]:
        return self._series.members

    @property
    def total(self) -> int:
        return len(self._effects) + len(self._without_cause)

    @property
    def undetectable(self) -> dict[str, str]:
        """Each change that no trigger can see, with the reason."""
        reasons = {}
        for cause, effects in self._effects.items():
            declared = [d for case, *_ in effects for d in self._triggers.of_case(cause, case)]
            if not any(one.trigger for one in declared):
                reasons[cause] = " ".join(dict.fromkeys(d.text for d in declared)) or _NO_TRIGGER
        return dict(sorted(reasons.items())) | dict.fromkeys(self._without_cause, _NO_CAUSE)

    def harmful_causes(self, needing: str | None = None) -> set[str]:
        """Those that do more than warn, if wanted in a case that needs this API."""
        return {
            cause
            for cause, effects in self._effects.items()
            for case, _, kind in effects
            if kind is not Kind.WARNING and (needing is None or needing in case.needs)
        }

    def triggers_of(self, cause: str, cases: tuple[str, ...]) -> list[str]:
        """Those that stand for any of these cases. No cases at all means every one."""
        declared = self._triggers.by_cause.get(cause, [])
        fitting = (one for one in declared if not (cases and one.cases) or {*cases} & {*one.cases})
        return [one.trigger for one in fitting if one.trigger]

    def effects_of(self, cause: str, trigger: str) -> list[tuple[Effect, Detection]]:
        """Those on the worst changed case that this trigger stands for, the worst first."""
        fitting = [
            (effect, detection)
            for (case, *_), effect in self._effects.get(cause, {}).items()
            for detection in self._triggers.of_case(cause, case)
            if detection.trigger == trigger
        ]

        def rank(pair: tuple[Effect, Detection]) -> tuple[int, int, int]:
            change, listed = pair[0].change, pair[1].cases
            place = listed.index(change.case.family) if change.case.family in listed else 0
            return change.kind.rank, place, change.case.length

        fitting.sort(key=rank)
        return [pair for pair in fitting if pair[0].change.case is fitting[0][0].change.case]

    def edits(self, effect: Effect, detection: Detection) -> list[Edit]:
        """Those that hold on every target that the change reaches, the best first."""
        case = self.corpus.cases.get(detection.remedy or "", effect.change.case)
        history, start = self._findings.history(case, self._series), self._start.build.version
        nearest, *others = (edits_for(history, start, end.build.version) for end in effect.targets)
        holding = [{edit.remedy for edit in edits} for edits in others]
        return [edit for edit in nearest if all(edit.remedy in there for there in holding)]

    def _add(self, diff: Diff) -> None:
        span = Boundary.between(diff.start.build.version, diff.end.build.version)
        for case in diff.not_measured:
            cells = [self.corpus.cell_of(end, case) for end in (diff.start, diff.end)]
            if any(cell["outcome"] == "failed" for cell in cells):
                self.unmeasured.update(declared_causes(case, span))
        for change in diff.changes:
            if change.kind in (Kind.ADDED, Kind.WORDING):  # no working code can meet these
                continue
            if not change.causes and change.kind is not Kind.REMOVED:  # apis.py finds those
                self._without_cause[change.case.family] = None
            for cause, step in self._steps(change).items():
                effect = Effect(step, [])
                key = change.case, effect.is_upgrade, change.kind
                self._effects[cause].setdefault(key, effect).targets.append(diff.end)

    def _steps(self, change: CaseChange) -> dict[str, CaseChange]:
        """The change once for each of its causes, at that cause's own boundary."""
        is_upgrade = change.before.build.release < change.after.build.release
        steps: dict[str, CaseChange] = {}
        for step in self._findings.history(change.case, self._series).changes:
            before, after = (step.before, step.after) if is_upgrade else (step.after, step.before)
            for cause in set(change.causes).intersection(step.causes).difference(steps):
                if change.boundary.holds(step.after.build.release):
                    steps[cause] = replace(
                        change, before=before, after=after, label=step.label, causes=(cause,)
                    )
        return steps
