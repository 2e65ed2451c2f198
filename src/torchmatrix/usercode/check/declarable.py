"""The range of torch that a library can declare."""

from collections.abc import Collection, Sequence

from packaging.version import Version


def declarable_range(targets: Sequence[str], failing: Collection[str]) -> str | None:
    """The longest stretch of targets without a failure, and the newest of equals. Oldest first.

    A gap within one minor, which one `!=` can state, does not end a stretch.
    """
    stretches: list[list[str]] = []
    for place, release in enumerate(targets):
        if release in failing:
            continue
        gap = targets[targets.index(stretches[-1][-1]) + 1 : place] if stretches else None
        if gap is None or len({Version(one).release[:2] for one in gap}) > 1:
            stretches.append([])
        stretches[-1].append(release)
    if not stretches:
        return None
    best = max(reversed(stretches), key=len)
    first, last = targets.index(best[0]), targets.index(best[-1])
    terms = [f">={_short(best[0])}", *(f"!={v}" for v in targets[first:last] if v in failing)]
    terms += [f"<{_short(one)}" for one in targets[last + 1 : last + 2]]
    return f"torch{','.join(terms)}"


def _short(release: str) -> str:
    return release.removesuffix(".0")
