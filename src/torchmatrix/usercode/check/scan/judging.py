"""From what goes wrong on each target to what is reported of a line, given its guards."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchmatrix.builds.build import parse_version
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import Boundary
from torchmatrix.corpus.apis.table import ApiTable
from torchmatrix.source.doubts import doubt_about
from torchmatrix.source.evaluation import Target
from torchmatrix.source.guards import guard_at
from torchmatrix.source.spots import Span, Spot, span_of, spot_of
from torchmatrix.source.trees import Function, ancestry, file_of

FAILING = (Kind.BREAKS, Kind.REMOVED)


class Harm(NamedTuple):
    """What a piece of code meets on one release. It begins between `before` and `after`."""

    case: str  # the id of its cause, or else the name of its API
    kind: Kind
    what: str
    before: str = ""
    after: str = ""
    error: str | None = None
    message: str = ""
    advice: tuple[str, ...] = ()
    is_sure: bool = True
    example: str | None = None  # the case that shows it, if it has a cause
    is_behind: bool = False  # it fails on today's release too

    @property
    def boundary(self) -> Boundary:
        return Boundary.between(self.before, self.after)


@dataclass(frozen=True)
class Notice:
    """A harm at a place. It holds no tree, so it passes between processes."""

    harm: Harm
    spot: Spot
    span: Span
    call: str
    reached: tuple[str, ...]  # the nearest first
    is_certain: bool
    at_import: bool
    guard: str | None = None
    doubt: str | None = None
    used_at: tuple[int, ...] = ()  # the lines that use what an import fails to bring


@dataclass(frozen=True)
class Judge:
    """The way from today's release, if that is known, to the targets."""

    table: ApiTable
    start: str | None
    targets: Sequence[str]  # the nearest first
    is_older_than_known: bool = False  # today's release came before all that were measured

    def on_the_way(
        self, harm_on: Callable[[str, str], Harm | None], *, also_silent: bool = False
    ) -> dict[str, Harm]:
        """What `harm_on(old, new)` finds on each target, with the releases where it begins.

        With no start, only failures count, from the nearest release that is free of them.
        """
        releases, found = self.table.releases, {}
        for target in (one for one in self.targets if one in releases):
            end = releases.index(target)
            others = [*reversed(releases[:end]), *releases[end + 1 :]]
            for old in [self.start] if self.start else others:
                harm = harm_on(old, target) if old in others else None
                if harm and (self.start or also_silent or harm.kind in FAILING):
                    place, step = releases.index(old), 1 if releases.index(old) < end else -1
                    while not harm_on(old, releases[place + step]):
                        place += step
                    before, after = releases[place], releases[place + step]
                    found[target] = harm._replace(before=before, after=after)
                    break
        return found

    def notices(
        self,
        node: ast.AST,
        harms: Mapping[str, Harm],
        call: str = "",
        owner: str | None = None,
        *,
        is_sure: bool = True,
    ) -> Iterator[Notice]:
        """One for each harm that some targets share. `owner` is the class of a member's object."""
        alike: dict[object, list[str]] = defaultdict(list)
        for version, harm in harms.items():
            is_upgrade = parse_version(harm.before) < parse_version(harm.after)
            alike[harm.case, harm.kind, is_upgrade].append(version)
        for versions in alike.values():
            targets = {one: self._target(one, harms[one], owner) for one in versions}
            guards = {one: guard_at(node, call, target) for one, target in targets.items()}
            exposed = [one for one in versions if not guards[one]]
            may_be_certain = is_sure and harms[versions[0]].is_sure
            doubts = {one: doubt_about(node, targets[one]) for one in exposed if may_be_certain}
            certain = [one for one, doubt in doubts.items() if not doubt]
            reached = certain or exposed or versions
            harm = harms[reached[0]]
            if (
                harm.is_behind
                and self.start
                and guard_at(node, call, self._target(self.start, harm, owner))
            ):
                harm = harm._replace(is_behind=False)
            notice = _notice(node, harm, call, tuple(reached), bool(certain))
            yield replace(notice, guard=guards[reached[0]], doubt=doubts.get(reached[0]))

    def _target(self, version: str, harm: Harm, owner: str | None) -> Target:
        def has(name: str) -> bool | None:
            if name.startswith("."):
                return self.table.has(f"{owner}(){name}", version) if owner else None
            return self.table.has(name, version)

        return Target(version, has, harm.error, harm.message or harm.what)


def _notice(
    node: ast.AST, harm: Harm, call: str, reached: tuple[str, ...], is_certain: bool
) -> Notice:
    spot = spot_of(node, file_of(node))
    return Notice(harm, spot, span_of(spot), call, reached, is_certain, _runs_at_import(node))


def _runs_at_import(node: ast.AST) -> bool:
    inner = node
    for outer in ancestry(node):
        body = getattr(outer, "body", None)
        is_in_body = inner is body or (isinstance(body, list) and inner in body)
        is_main = isinstance(outer, ast.If) and "__main__" in ast.unparse(outer.test)
        if is_in_body and (isinstance(outer, Function) or is_main):
            return False
        inner = outer
    return True
