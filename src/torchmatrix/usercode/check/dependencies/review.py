"""Go through the packages that a project imports, and those that they import in turn."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchmatrix.builds.build import usual_python
from torchmatrix.corpus.apis.table import ApiTable, api_table
from torchmatrix.progress import Progress
from torchmatrix.usercode.check.dependencies.companions import RELEASED_WITH_TORCH, companions_of
from torchmatrix.usercode.check.dependencies.examining import problem_on, with_way_out
from torchmatrix.usercode.check.dependencies.index import Index, NotLookedUp
from torchmatrix.usercode.check.dependencies.installed import find_site
from torchmatrix.usercode.check.dependencies.locating import NO_DEPENDENCY, Located, Locator
from torchmatrix.usercode.check.dependencies.moves import misfits
from torchmatrix.usercode.check.dependencies.obstacles import REQUIRES, Judge
from torchmatrix.usercode.check.dependencies.packages import InstalledPackage
from torchmatrix.usercode.check.dependencies.pins import Pin, Style, read_pins
from torchmatrix.usercode.check.dependencies.problems import Problem, Review

_AT_ONCE = 8
_SUBJECT = "Dependencies"


def review_dependencies(
    folder: Path,
    imported: Mapping[str, str],
    start: str | None,
    targets: Sequence[str],
    *,
    python: str | None = None,
    offline: bool = False,
    table: ApiTable | None = None,
    progress: Progress | None = None,
) -> Review:
    """`imported` has each dotted name from outside the project, with a place that imports it."""
    reviewer = _Reviewer(
        folder, start, targets, python, offline, table or api_table(), progress or Progress()
    )
    return reviewer.run(imported)


class _Reviewer:
    """The state of one review."""

    def __init__(
        self,
        folder: Path,
        start: str | None,
        targets: Sequence[str],
        python: str | None,
        offline: bool,
        table: ApiTable,
        progress: Progress,
    ) -> None:
        self._start, self._table, self._progress = start, table, progress
        oldest, newest = min(targets, key=Version), max(targets, key=Version)
        ends = [newest] if not start or Version(newest) > Version(start) else []
        ends += [oldest] if not start or Version(oldest) < Version(start) else []
        self._ends = list(dict.fromkeys(ends))
        self._pins, self._site = read_pins(folder), find_site(folder, python)
        self._index = Index(self._pins, offline=offline)
        self._locator = Locator(self._pins, self._site, self._index, usual_python(Version(newest)))
        self._review, self._examined = Review(), {"torch"}
        self._unknown: set[str] = set()
        self._names: dict[str, dict[str, str]] = defaultdict(dict)  # by module, with who imports it
        self._problems: dict[tuple[str, str], tuple[Problem, Located, list[str]]] = {}

    def run(self, imported: Mapping[str, str]) -> Review:
        review, own = self._review, self._add(imported)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            companions = pool.map(lambda end: companions_of(end, self._index), self._ends)
            holder_of, waiting = functools.cache(self._holder_of), own
            while waiting:
                found = zip(waiting, pool.map(holder_of, waiting), strict=True)
                more = (self._examine(one, module, module in own) for module, one in found if one)
                waiting = sorted({module for modules in more for module in modules})
            # An installer refuses one that pins another torch, whether it is imported or not.
            pinned = {pin.name for pin in self._pins.pins if _may_pin_torch(pin)}
            for one in filter(None, pool.map(self._locate, sorted(pinned - self._examined))):
                self._examine(one, "", True)
            review.companions = list(companions)
        self._find_ways_out()
        unknown = self._unknown.intersection(own) - NO_DEPENDENCY
        gaps = review.not_looked_up | dict.fromkeys(
            unknown, "no pinned or installed package holds it"
        )
        review.not_looked_up = dict(sorted(gaps.items()))
        for end in review.companions:
            review.not_looked_up |= end.not_looked_up
            review.remarks += misfits(end, self._pins, self._site)
        review.remarks += [f"Not read: {text}." for text in self._pins.unread]
        review.read = sorted(set(review.read))
        return review

    def _find_ways_out(self) -> None:
        """Last, and the cheapest first, since this is what may run out of time."""
        waiting = sorted(
            self._problems.values(), key=lambda one: one[0].obstacle.reason != REQUIRES
        )
        for problem, located, names in waiting:
            self._progress.step(_SUBJECT, f"looking for a {problem.package} for {problem.target}")
            judge = Judge(located.package, names, self._table, self._start)
            self._review.problems.append(with_way_out(problem, judge, located, self._locator))
        self._review.problems.sort(key=lambda one: (one.package, Version(one.target)))

    def _add(self, imported: Mapping[str, str]) -> list[str]:
        """Returns the top-level modules of which something new is wanted."""
        new = {n: by for n, by in imported.items() if n not in self._names[n.partition(".")[0]]}
        for name, by in new.items():
            self._names[name.partition(".")[0]][name] = by
        return sorted({name.partition(".")[0] for name in new})

    def _holder_of(self, module: str) -> Located | None:
        """None also for a package that has nothing to do with torch."""
        names = self._locator.names_for(module)
        for one in filter(None, map(self._locate, names)):
            if module in one.package.metadata.modules:
                return one if one.package.metadata.mentions_torch else None
        if not self._review.not_looked_up.keys() & names:
            self._unknown.add(module)
        return None

    def _locate(self, name: str) -> Located | None:
        try:
            located = self._locator.locate(name)
            return located if located.package.metadata else None
        except NotLookedUp as error:
            self._review.not_looked_up[name] = str(error)
            return None

    def _examine(self, located: Located, module: str, is_own: bool) -> list[str]:
        """Returns the modules to examine next."""
        package, names = located.package, self._names[module]
        site = self._site if isinstance(package, InstalledPackage) else None
        judge = Judge(
            package, list(names), self._table, self._start, site.modules if site else None
        )
        importer = next(iter(names.values()), "")
        at = located.pin.place if located.pin else importer if is_own else str(package)
        more = []
        self._examined.add(package.name)
        self._progress.step(_SUBJECT, f"reading {package}")
        try:
            for end in self._ends:
                if problem := problem_on(end, judge, at):
                    problem = replace(problem, imported_by=None if is_own else importer)
                    self._problems[package.name, end] = problem, located, judge.names
                if names and not (problem and problem.obstacle.reason == REQUIRES):
                    verdict = judge.verdict(end)
                    more += self._add(dict.fromkeys(verdict.imports, package.name))
                    if verdict.gap and not problem:
                        raise NotLookedUp(verdict.gap)
            self._review.read.append(str(package))
        except NotLookedUp as error:
            self._review.not_looked_up[package.name] = str(error)
        return more


def _may_pin_torch(pin: Pin) -> bool:
    """conda has names of its own, such as `pytorch-cuda`."""
    is_alike = pin.name in RELEASED_WITH_TORCH or (
        "torch" in pin.name and pin.style is not Style.CONDA
    )
    return is_alike and bool(pin.specifier)
