"""The one engine: run this work on these builds."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from torchmatrix import processes
from torchmatrix.builds.build import Build, Offer
from torchmatrix.disks import explain_os_error
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.install import UNPACKED_PER_BYTE, Installer
from torchmatrix.environments.install_order import after_donors, one_at_a_time
from torchmatrix.environments.store import Store
from torchmatrix.environments.uv import Package
from torchmatrix.errors import CannotMeasure
from torchmatrix.progress import Progress

# Returns a few words on how it went, or raises CannotMeasure. It keeps its own results as they
# come, so that an interrupted run loses none.
Work = Callable[[Environment], str]

_RESOLVED_AT_ONCE = 4  # resolving mostly waits for the index


class Engine:
    """The scheduler of one run, which installs builds and runs work on them."""

    def __init__(self, store: Store, progress: Progress, jobs: int | None = None) -> None:
        self.store = store
        self.progress = progress
        self.jobs = jobs or _usable_cores()
        self.installer = Installer(store, progress)

    def run(
        self,
        offers: Sequence[Offer],
        work: Work,
        give_up: Callable[[Build, str], None],
        *,
        checks_import: bool = True,
    ) -> None:
        """Do the work on each build, and tell `give_up` why any could not be measured.

        Builds on disk go first, before an install can evict them. There is one thread more than
        there are jobs, so that a build downloads while the others are measured.
        Without `checks_import`, it is for the work to tell a torch that does not import.
        """
        ready = [offer for offer in offers if self.installer.is_ready(offer)]
        missing = [offer for offer in offers if offer not in ready]
        slots = threading.Semaphore(self.jobs)

        queue = ready + missing
        installed = {offer: threading.Event() for offer in queue}

        def run_one(offer: Offer) -> None:
            for earlier in waits_for.get(offer, ()):
                installed[earlier].wait()
            try:
                with self.installer.environment(offer) as environment:
                    installed[offer].set()
                    self.installer.share_bytecode(offer)
                    if checks_import:
                        self.installer.check_import(offer, environment)
                    with slots:
                        self.progress.finish(str(offer.build), work(environment))
            except (CannotMeasure, OSError) as error:
                reason = explain_os_error(error) if isinstance(error, OSError) else str(error)
                give_up(offer.build, reason)
                self.progress.finish(str(offer.build), f"not measured: {reason}")
            finally:
                installed[offer].set()

        self.approve_download(missing)
        waits_for = self._install_order(missing)
        with self._threads(self.jobs + 1) as pool:
            list(pool.map(run_one, queue))

    def approve_download(self, offers: Sequence[Offer]) -> None:
        if not all(map(self.installer.is_ready, offers)):
            self.progress.approve_download(self._download_size(offers))

    def has_room_for(self, offers: Sequence[Offer]) -> bool:
        """Whether these builds are likely to fit in the disk budget all at once."""
        needed = self._download_size(offers) * UNPACKED_PER_BYTE
        return not needed or self.store.usage() + needed <= self.store.budget

    def _install_order(self, missing: Sequence[Offer]) -> dict[Offer, Sequence[Offer]]:
        if not self.has_room_for(missing):  # out of order, a donor could be evicted too soon
            return one_at_a_time(missing)
        return after_donors({offer: self._packages_or_none(offer) for offer in missing})

    def _download_size(self, offers: Sequence[Offer]) -> int:
        missing = [offer for offer in offers if not self.installer.is_ready(offer)]
        with self._threads(_RESOLVED_AT_ONCE) as pool:
            packages = [p for found in pool.map(self._packages_or_none, missing) for p in found]
        return self.installer.download_size(packages) if packages else 0

    @contextlib.contextmanager
    def _threads(self, count: int) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(count) as pool:
            try:
                yield pool
            except BaseException:
                with processes.all_stopped():
                    pool.shutdown(cancel_futures=True)
                raise

    def _packages_or_none(self, offer: Offer) -> list[Package]:
        with contextlib.suppress(CannotMeasure, OSError):  # its install will report that
            return self.installer.packages_of(offer)
        return []


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
