"""The whole search: hunt between each two neighbouring builds, then repeat and sort the catch."""

import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.selection import Selection
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.runners import BuildFailed, Runners
from torchmatrix.explore.findings import Finding, findings_of, group, measure_suspects
from torchmatrix.explore.generator import generate
from torchmatrix.explore.hunting import Hunt, OutOfTime, Suspect
from torchmatrix.explore.known import known_from_published
from torchmatrix.explore.watching import watch
from torchmatrix.text import count

Pair = tuple[Offer, Offer]

_BATCH = 1000
_SHARE_FOR_NEW_BATCHES = 0.8  # the rest of the time lets the last batch be shrunk


@dataclass
class Exploration:
    """One run of `explore`: its limits, its hunts and what they found."""

    engine: Engine
    timeout: float
    seed: int
    programs: int | None  # with no number, as many as the first pair gets through in its time
    minutes: float = math.inf
    hunts: list[tuple[Pair, Hunt]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unrepeated: int = 0
    not_measured: dict[Build, str] = field(default_factory=dict)
    out_of_time: bool = False
    interrupted: bool = False

    @property
    def complete(self) -> bool:
        return not self.not_measured and all(hunt.programs for _, hunt in self.hunts)

    def run(self, selection: Selection, also: Sequence[Offer]) -> None:
        """Search. The findings alone are run on the builds in `also`, to narrow boundaries."""
        self.engine.approve_download(selection.offers)
        with contextlib.closing(Runners(self.engine, self.timeout)) as runners:
            try:
                self._hunt_along(selection.offers, runners)
            except OutOfTime:
                self.out_of_time = True
            except KeyboardInterrupt:
                self.interrupted = True
                self.engine.progress.note("Interrupted. Ctrl-C again drops what was found so far.")
        found = []
        for (old, new), hunt in self.hunts:
            if hunt.suspects:
                low, high = old.build.release, new.build.release
                between = [offer for offer in also if low < offer.build.release < high]
                offers = list(dict.fromkeys([old, *between, new]))
                found += self._repeat(hunt.suspects, dataclasses.replace(selection, offers=offers))
        self.unrepeated = found.count([])
        self.findings = group([finding for some in found for finding in some])

    def _repeat(self, suspects: Sequence[Suspect], span: Selection) -> list[list[Finding]]:
        self.engine.progress.note(f"Repeating {count(len(suspects), 'difference')} as cases")
        with self.engine.store.scratch() as folder:
            measured = measure_suspects(suspects, folder, span, self.engine, self.timeout)
            found = [findings_of(suspect, span.offers, measured) for suspect in suspects]
            self._explain([finding for some in found for finding in some], span.offers)
        for results in measured.results:
            if results.not_measured:
                self.not_measured[results.build] = results.not_measured
        return found

    def _explain(self, findings: Sequence[Finding], offers: Sequence[Offer]) -> None:
        known, changes = known_from_published(), [finding.change for finding in findings]
        fired = watch(changes, known, offers, self.engine, self.timeout)
        for finding in findings:
            finding.known = known.explanation(finding.change, fired[finding.change])

    def _hunt_along(self, offers: Sequence[Offer], runners: Runners) -> None:
        """Hunt between neighbours. A lone build meets itself, and one that fails drops out."""
        deadline = time.monotonic() + 60 * self.minutes
        chain = list(offers) * (2 if len(offers) == 1 else 1)
        place = 1
        while place < len(chain):
            pair = chain[place - 1], chain[place]
            hunt = Hunt(functools.partial(runners.run, pair), deadline)
            self.hunts.append((pair, hunt))
            try:
                self._hunt(pair, hunt, (deadline - time.monotonic()) / (len(chain) - place))
                place += 1
            except BuildFailed as failure:
                self.hunts.pop()
                self.not_measured[failure.build] = str(failure)
                self.engine.progress.finish(_title(pair), f"{failure.build} failed: {failure}")
                place = max(1, place - (failure.build == pair[0].build))
                chain = [offer for offer in chain if offer.build != failure.build]

    def _hunt(self, pair: Pair, hunt: Hunt, seconds: float) -> None:
        """Hunt between two builds. The first pair settles how many programs all will run."""
        progress, title = self.engine.progress, _title(pair)
        is_first = len(self.hunts) == 1
        last_start = time.monotonic() + seconds * _SHARE_FOR_NEW_BATCHES if is_first else math.inf
        progress.step(title, "running programs, and shrinking what differs")
        for start in itertools.count(0, _BATCH):
            end = min(start + _BATCH, self.programs or start + _BATCH)
            if start >= end or (start and time.monotonic() > last_start):
                break
            hunt.search([generate(self.seed, index) for index in range(start, end)])
            progress.advance(title, end, self.programs or end + _BATCH)
        self.programs = hunt.programs
        progress.finish(
            title,
            f"{hunt.differences} of {count(hunt.programs, 'program')} differ, "
            f"shrunk to {len(hunt.suspects)}",
        )


def _title(pair: Pair) -> str:
    return f"{pair[0].build.version} against {pair[1].build.version}"
