"""Find a release of a package that goes with a release of torch, by reading few of its wheels."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix.usercode.check.dependencies.index import Releases
from torchmatrix.usercode.check.dependencies.obstacles import Obstacle


@dataclass(frozen=True)
class Found:
    """Where a search ended: at a release that works, or else at the last that was worth a try."""

    version: Version
    obstacle: Obstacle | None


def usable(releases: Releases) -> list[Version]:
    """Those that an installer would take."""
    return [
        version
        for version, wheels in releases.items()
        if not (version.is_prerelease or all(wheel.yanked for wheel in wheels))
    ]


def nearest_that_works(
    versions: list[Version],
    own: Version,
    obstacle: Obstacle,
    obstacle_of: Callable[[Version], Obstacle | None],
) -> Found | None:
    """Releases are too old for a torch, then right, and then too new, so the border is bisected."""
    goes_back = obstacle.wants_newer_torch
    ahead = (
        [v for v in versions if v < own][::-1] if goes_back else [v for v in versions if v > own]
    )
    if not ahead:
        return None

    def is_past(version: Version) -> bool:
        found = obstacle_of(version)
        if found is None or (obstacle.is_certain and not found.is_certain):
            return True
        return found.wants_newer_torch != goes_back

    # Soon after a release of torch, no release has caught up, and one wheel shows that.
    if not goes_back and not is_past(ahead[-1]):
        return Found(ahead[-1], obstacle_of(ahead[-1]))
    border = ahead[bisect.bisect_left(ahead, True, hi=len(ahead) - 1, key=is_past)]
    return Found(border, obstacle_of(border))
