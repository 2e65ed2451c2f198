"""From an obstacle to a problem: the release of torch at which it begins, and the way out."""

import bisect
from dataclasses import replace

import msgspec
from packaging.version import Version

from torchmatrix.usercode.check.dependencies.index import NotLookedUp
from torchmatrix.usercode.check.dependencies.locating import Located, Locator
from torchmatrix.usercode.check.dependencies.obstacles import COMPILED, IMPORT, Judge, Obstacle
from torchmatrix.usercode.check.dependencies.problems import Problem
from torchmatrix.usercode.check.dependencies.search import nearest_that_works, usable


def problem_on(target: str, judge: Judge, at: str) -> Problem | None:
    if not (obstacle := judge.obstacle(target)):
        return None
    package = judge.package
    problem = Problem(package.name, str(package.version), at, obstacle, target, None, target)
    if not judge.start:
        return problem
    if obstacle.reason != IMPORT:
        return replace(problem, before=judge.start)

    def failure_on(release: str) -> Obstacle | None:
        found = judge.verdict(release).obstacle
        is_alike = found and found.reason == IMPORT and found.is_certain >= obstacle.is_certain
        return found if is_alike else None

    if failure_on(judge.start):
        # The project presumably works today, so something unseen may mend this on the target too.
        doubtful = msgspec.structs.replace(obstacle, is_certain=False)
        return replace(problem, obstacle=doubtful) if obstacle.is_certain else None
    low, high = sorted(map(Version, (judge.start, target)))
    between = [one for one in judge.table.releases if low < Version(one) < high]
    way = [judge.start, *(between if high == Version(target) else between[::-1]), target]
    border = bisect.bisect_left(way, True, 1, len(way) - 1, key=lambda one: bool(failure_on(one)))
    first = failure_on(way[border]) or obstacle
    return replace(problem, obstacle=first, release=way[border], before=way[border - 1])


def with_way_out(problem: Problem, judge: Judge, located: Located, locator: Locator) -> Problem:
    if problem.obstacle.reason == COMPILED:
        return problem
    if located.is_direct:
        return replace(problem, not_searched="it does not come from an index")

    def obstacle_of(version: Version) -> Obstacle | None:
        other = locator.release(problem.package, version)
        return Judge(other, judge.names, judge.table, judge.start).obstacle(problem.target)

    try:
        releases = locator.releases(problem.package)
        if Version(judge.package.version.public) not in releases:  # a namesake's, then
            raise NotLookedUp("the index has no wheel of this one")
        versions = usable(releases)
        found = nearest_that_works(versions, judge.package.version, problem.obstacle, obstacle_of)
    except NotLookedUp as error:
        return replace(problem, not_searched=str(error))
    return replace(problem, found=found)
