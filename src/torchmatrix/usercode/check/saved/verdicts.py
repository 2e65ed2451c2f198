"""From a file's contents, and the ways in which the project may load it, to what goes wrong."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from torchmatrix.changes.certainty import Certainty
from torchmatrix.corpus.apis.table import ApiTable
from torchmatrix.probe.saved.contents import Contents
from torchmatrix.source.evaluation import Target
from torchmatrix.source.guards import guard_of
from torchmatrix.source.spots import Spot
from torchmatrix.usercode.check.saved.objections import (
    OF_WEIGHTS_ONLY,
    ON_REQUEST,
    Objection,
    Options,
    objections,
)


@dataclass(frozen=True)
class Way:
    """One way in which a file may be loaded."""

    options: Options
    callers: tuple[Spot, ...] = ()  # of the load, the innermost first
    is_taken: bool = False  # this file is known to be loaded so
    is_clear: bool = True  # False if the options are a guess


@dataclass(frozen=True)
class Verdict:
    """An objection that begins between the neighbours `before` and `after`."""

    objection: Objection
    way: Way
    reached: Sequence[str]  # the nearest first
    before: str | None  # None if every release has it
    after: str
    is_new: bool  # False if today's release has it too
    guard: str | None = None


@dataclass(frozen=True)
class Judge:
    """`start` is today's release, if that is known."""

    table: ApiTable
    start: str | None
    targets: Sequence[str]

    @property
    def goes_back(self) -> bool:
        return any(Version(target) < Version(self.start or "0") for target in self.targets)

    def verdicts(self, contents: Contents, ways: Sequence[Way]) -> Iterator[Verdict]:
        """One for each objection, from the way in which it is surest."""
        by_options = {o: self._objections(contents, o) for o in {way.options for way in ways}}
        found: dict[Objection, list[Verdict]] = {}
        for way in ways:
            for objection, reached in by_options[way.options].items():
                verdict = self._verdict(contents, objection, way, reached)
                is_likely = way.is_taken or (self.start and verdict.is_new)
                if objection.case != ON_REQUEST or is_likely:  # or that load is for other files
                    found.setdefault(objection, []).append(verdict)
        for alike in found.values():
            yield _surest(alike, len(ways))
        for objection, reached in self._objections(contents, Options()).items():
            if objection not in found:
                verdict = self._verdict(contents, objection, Way(Options()), reached)
                yield replace(verdict, guard="does not load it with the defaults of `torch.load`")

    def _objections(self, contents: Contents, options: Options) -> dict[Objection, list[str]]:
        reached: dict[Objection, list[str]] = {}
        start = Version(self.start or "0")
        older = [target for target in reversed(self.targets) if Version(target) < start]
        for target in [*(target for target in self.targets if target not in older), *older]:
            for objection in objections(contents, options, target, self.table):
                reached.setdefault(objection, []).append(target)
        return reached

    def _verdict(
        self, contents: Contents, objection: Objection, way: Way, reached: list[str]
    ) -> Verdict:
        def is_on(release: str) -> bool:
            return objection in objections(contents, way.options, release, self.table)

        def guard_on(release: str) -> str | None:
            has = functools.partial(self.table.has, release=release)
            blamed = "weights_only" if objection.case in OF_WEIGHTS_ONLY else ""
            target = Target(release, has, objection.error, blamed)
            return guard_of(way.callers, "torch.load", target)

        guards = {release: guard_on(release) for release in reached}
        exposed = [release for release in reached if not guards[release]]
        reached, guard = (exposed, None) if exposed else (reached, guards[reached[0]])
        is_new = not (self.start and is_on(self.start))
        releases, end = self.table.releases, self.table.releases.index(reached[0])
        older, newer = releases[end::-1], releases[end:]
        is_back = is_new and self.start and Version(self.start) > Version(reached[0])
        for path in [newer] if is_back else [older, newer]:
            for after, before in itertools.pairwise(path):
                if not is_on(before):
                    return Verdict(objection, way, reached, before, after, is_new, guard)
        return Verdict(objection, way, reached, None, releases[0], is_new, guard)


def _surest(alike: list[Verdict], ways: int) -> Verdict:
    exposed = [one for one in alike if not one.guard]
    if not exposed or alike[0].objection.case not in OF_WEIGHTS_ONLY:
        return (exposed or alike)[0]
    sure = [one for one in exposed if one.way.is_clear]
    sure = sure if len(sure) == ways else [one for one in sure if one.way.is_taken]
    if sure:
        return sure[0]
    return replace(
        exposed[0], objection=replace(exposed[0].objection, certainty=Certainty.POSSIBLE)
    )
