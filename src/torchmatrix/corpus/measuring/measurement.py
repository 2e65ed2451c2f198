"""The corpus as work: measure on each build the cases that have no current result there."""

import contextlib
import datetime
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from torchmatrix.builds.build import Build, Offer
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.measuring.devices import NoKernel, check_device, devices_for, why_unusable
from torchmatrix.corpus.measuring.probing import Probe, run_with_library
from torchmatrix.disks import explain_os_error
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.probe.cases import Case
from torchmatrix.probe.equality import same
from torchmatrix.probe.observation import Observation, failed, is_measured, skipped
from torchmatrix.probe.plan import DEFAULT_TIMEOUT, can_fork
from torchmatrix.probe.processor import this_processor
from torchmatrix.results.cache import add_to_cache, load_cached
from torchmatrix.results.folder import read_published
from torchmatrix.results.format import Device, Results
from torchmatrix.text import count

_SECONDS_BETWEEN_SAVES = 1.0
_SHARE_FOR_SAVING = 0.01  # of one core


@dataclass
class Measurement:
    """One run of a corpus. `results` is always valid, so an interrupted run can be reported."""

    corpus: Corpus
    engine: Engine
    devices: Sequence[Device] = ()
    timeout: float = DEFAULT_TIMEOUT
    fresh: bool = False
    results: list[Results] = field(default_factory=list)
    # Is given each build's results at the start and as they grow, since a run can be killed.
    keep: Callable[[Results], None] | None = None
    resumed: Sequence[Results] = ()  # results to go on from, in place of the cached ones
    trusts_published: bool = False  # a published result serves as the repeat of a run that agrees

    def run(self, offers: Sequence[Offer]) -> None:
        by_build = {
            offer.build: [
                self._start(offer.build, d) for d in devices_for(offer.build, self.devices)
            ]
            for offer in offers
        }
        self.results += [results for group in by_build.values() for results in group]
        due = [offer for offer in offers if any(map(self._due, by_build[offer.build]))]
        cached = [g for g in by_build.values() if not any(r.not_measured for r in g)]
        if cached:
            self.engine.progress.note(f"{count(len(cached), 'build')} measured already")
        for results in self.results if due else ():
            self._keep(results)
        unstarted = {offer.build for offer in due}

        def work(environment: Environment) -> str:
            left = max(1, len(unstarted))
            unstarted.discard(environment.build)
            return "; ".join(
                self._measure(results, environment, self._cores(left))
                for results in filter(self._due, by_build[environment.build])
            )

        def give_up(build: Build, reason: str) -> None:
            unstarted.discard(build)
            for results in filter(self._due, by_build[build]):
                results.not_measured = reason
                self._keep(results)

        # Old releases are the quickest to measure, which suits the end, when no download overlaps.
        self.engine.run(due, work, give_up, checks_import=False, newest_first=True)

    def _cores(self, builds_left: int) -> int:
        """The last builds take the cores that the earlier ones are about to free."""
        jobs = self.engine.jobs
        # Forks cost little to start, and any of the last few builds may be the one to end last.
        return min(jobs, max(1, (2 * jobs if can_fork() else jobs) // builds_left))

    def _start(self, build: Build, device: Device) -> Results:
        if reason := why_unusable(build, device):
            return Results(build=build, device=device, not_measured=reason)
        cached = Results(build=build, device=device) if self.fresh else load_cached(build, device)
        cached = next((r for r in self.resumed if (r.build, r.device) == (build, device)), cached)
        results = msgspec.structs.replace(cached, cases={})
        for case in self.corpus.cases.values():
            if case.fault:
                results.cases[case.id] = failed(case.fault)
            elif reason := _why_inapplicable(case, build, device):
                results.cases[case.id] = self._stamped(case, skipped(reason))
            elif self.corpus.is_settled(cached, case):
                cell = cached.cases[case.id].copy()
                if not cell.pop("once", False) or self.trusts_published:
                    results.cases[case.id] = cell
        results.not_measured = "the run was interrupted" if self._due(results) else None
        return results

    def _keep(self, results: Results) -> None:
        if self.keep:
            with contextlib.suppress(OSError):  # whoever writes them at the end will say why
                self.keep(msgspec.structs.replace(results, cases=results.cases.copy()))

    def _due(self, results: Results) -> list[Case]:
        if why_unusable(results.build, results.device):
            return []
        return [case for case in self.corpus.cases.values() if case.id not in results.cases]

    def _measure(self, results: Results, environment: Environment, cores: int) -> str:
        due, started, progress = self._due(results), time.monotonic(), self.engine.progress
        on_gpu = " on the GPU" if results.device == "cuda" else ""
        progress.step(str(results.build), f"running {count(len(due), 'case')}{on_gpu}")
        if not can_fork():  # the probe's own import is the check where it forks
            environment.check_import()
        try:
            results.device_name = check_device(environment, results.device)
        except NoKernel:
            results.has_no_kernel = True
            raise
        results.python_version, results.packages = environment.python_version, environment.packages
        results.measured = datetime.date.today().isoformat()
        results.processor = this_processor()
        new: dict[str, Observation] = {}
        witness, published = self._published(results, due)

        def deliver(case_id: str, observation: Observation) -> None:
            cell = self._stamped(self.corpus.cases[case_id], observation)
            new[case_id] = results.cases[case_id] = cell
            if witness != results.build and case_id in published and same(cell, published[case_id]):
                new[case_id] = {**cell, "once": True}
            progress.advance(str(results.build), len(new), len(due))

        by_library: dict[str | None, list[Case]] = defaultdict(list)
        for case in due:
            by_library[case.library].append(case)
        probe = Probe(
            environment, self.engine.store, results.device, self.timeout, cores, published=published
        )
        with self._caching(results, new):
            probe.run(by_library.pop(None, []), deliver)
            for name, cases in by_library.items():
                run_with_library(probe, self.corpus.libraries[str(name)], cases, deliver)
            results.not_measured = None
        lost = sum(cell["outcome"] == "failed" for cell in new.values())
        summary = f"{count(len(new) - lost, 'case')}{on_gpu} in {time.monotonic() - started:.0f} s"
        return summary + (f", {lost} not measured" if lost else "")

    def _published(
        self, ours: Results, cases: Sequence[Case]
    ) -> tuple[Build | None, dict[str, Observation]]:
        """The published build of this release that is most like ours, and its current results."""
        found = read_published([ours.build.version]) if self.trusts_published else []
        theirs = max(
            (results for results in found if results.device == ours.device),
            key=lambda r: (
                r.build == ours.build,
                r.build.python == ours.build.python,
                len(r.cases),
            ),
            default=None,
        )
        if theirs is None:
            return None, {}
        cells = {case.id: self.corpus.cell_of(theirs, case) for case in cases}
        return theirs.build, {name: cell for name, cell in cells.items() if is_measured(cell)}

    @contextlib.contextmanager
    def _caching(self, results: Results, new: dict[str, Observation]) -> Iterator[None]:
        """Save `new` while it grows, since a killed run never reaches the end of the block."""
        done = threading.Event()

        def save() -> None:
            self._keep(results)
            add_to_cache(msgspec.structs.replace(results, cases=new.copy(), not_measured=None))

        def keep_saving() -> None:
            saved, cost = 0, 0.0
            while not done.wait(max(_SECONDS_BETWEEN_SAVES, cost / _SHARE_FOR_SAVING)):
                if len(new) > saved:
                    saved, started = len(new), time.thread_time()
                    with contextlib.suppress(OSError):
                        save()
                    cost = time.thread_time() - started

        saver = threading.Thread(target=keep_saving, daemon=True)
        saver.start()
        try:
            yield
        finally:
            done.set()
            saver.join()
            try:
                save()
            except OSError as error:  # the report still gets them
                reason = explain_os_error(error)
                self.engine.progress.note(f"{results.build} is not cached: {reason}")

    def _stamped(self, case: Case, observation: Observation) -> Observation:
        if case.seeded and is_measured(observation):
            observation = {**observation, "processor": this_processor()}
        return {**observation, "digest": self.corpus.digest_of(case) or ""}


def _why_inapplicable(case: Case, build: Build, device: Device) -> str | None:
    if case.only_on not in (None, device):
        return "needs a GPU" if case.only_on == "cuda" else "runs on the CPU only"
    if case.library and build.source == "conda-forge":
        return "downstream libraries are wheels, and are not mixed into conda-forge's builds"
    return None
