"""Calls that do not fit a target, because it lacks the API or takes other arguments.

These need no trigger of their own: they follow from what the cases need, and from the sweep.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
from packaging.version import Version

from torchmatrix.changes.apis import ApiHistory, Signature, Use, may_misfit, misfit
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.changes.series import OnBuild
from torchmatrix.corpus.firings import Firing
from torchmatrix.probe.check.marks import USES
from torchmatrix.usercode.check.findings import Finding, finding_at, unguarded
from torchmatrix.usercode.check.route import Route
from torchmatrix.usercode.check.targets import Targets

_ERRORS = {Kind.REMOVED: "AttributeError", Kind.BREAKS: "TypeError"}


class ApiChanges:
    """The APIs that some call could fit on the user's release, and not on a target."""

    def __init__(self, route: Route, histories: Sequence[ApiHistory]) -> None:
        self._route = route
        self._histories: dict[str, list[ApiHistory]] = defaultdict(list)
        for history in histories:
            start = history.build_for(route.start)
            if start and (old := history.signatures[start]):
                ends = filter(None, map(history.build_for, route.targets))
                if any(may_misfit(old, history.signatures[end]) for end in ends):
                    self._histories[history.name].append(history)

    @property
    def names(self) -> list[str]:
        return sorted(self._histories)

    def findings_of(self, firings: Sequence[Firing], targets: Targets) -> Iterator[Finding]:
        for firing in (firing for firing in firings if firing.cause == USES):
            name, positional, keywords = json.loads(firing.what)
            use = None if positional is None else Use(positional, keywords)
            findings = (self._finding(firing, use, one, targets) for one in self._histories[name])
            yield from filter(None, findings)

    def _finding(
        self, firing: Firing, use: Use | None, history: ApiHistory, targets: Targets
    ) -> Finding | None:
        """With no `use`, the API was only imported."""
        start, signatures = history.build_for(self._route.start), history.signatures
        assert start is not None

        def fault(on: OnBuild | None) -> tuple[Kind, str] | None:
            if on is None or on is start or (use is None and signatures[on]):
                return None
            return misfit(use or Use(0, ()), signatures[start] or Signature(), signatures[on])

        faults = {v: one for v in self._route.nearest_first if (one := fault(history.build_for(v)))}
        if not faults:
            return None
        reached, guard = unguarded(
            {v: targets.guard_of_misfit(firing, v, _ERRORS.get(faults[v][0])) for v in faults}
        )
        end, found = history.build_for(reached[0]), faults[reached[0]]
        assert end is not None
        builds = list(signatures)
        builds = builds if builds.index(start) < builds.index(end) else builds[::-1]
        after = next(one for one in builds[builds.index(start) :] if fault(one) == found)
        before = builds[builds.index(after) - 1]
        versions = sorted((before.build.version, after.build.version), key=Version)
        what = f"it {found[1]} {end.build.version}"
        finding = finding_at(
            msgspec.structs.replace(firing, cause=history.name, call=history.name, what=what),
            found[0],
            (before, after),
            known_releases(()).boundary(*versions),
            reached,
        )
        return replace(finding, guard=guard)
