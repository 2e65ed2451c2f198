"""`check`'s offer to measure a nightly, or a release that is newer than the published results."""

import contextlib
import re
import sys
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.release_terms import plain_terms, split_label
from torchmatrix.builds.spec import PREVIEWS, find_release
from torchmatrix.display.live import LiveProgress, asks, is_interactive
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.results.folder import published_releases
from torchmatrix.results.measured_here import (
    joined_folder,
    keep_measured_here,
    releases_measured_here,
)
from torchmatrix.usercode.check.route import Measured


def measured_for(
    spec: str, folder: Path | None, *, own: str | None = None, yes: bool = False
) -> Measured:
    """The results for `--to`, and for the user's own release, with those that are measured now."""
    names = [split_label(term)[0] for term in plain_terms(spec)]
    if folder:
        return Measured(folder)
    wanted = [_obtain(name, yes) for name in names if _is_unpublished(name)]
    if own and _is_unpublished(own := own.partition("+")[0]):
        # Without its own results, a check starts from the nearest release, and says so.
        if release := _measured_already(own):
            wanted.append(release)
        elif yes:
            with contextlib.suppress(BadRequest):
                wanted.append(_obtain(own, yes))
    if not wanted:
        return Measured()
    from torchmatrix.changes.series import group_into_series

    return Measured(joined_folder(group_into_series(Measured().results)[0].members, set(wanted)))


def _is_unpublished(name: str) -> bool:
    """`2.17` is, if the results end at 2.16.0, and so is `2.16.1`. `2.16` and `1.4` are not."""
    try:
        return name in PREVIEWS or Version(re.sub(r"\.([*x]|post\d+)$", "", name)) > max(
            published_releases()
        )
    except InvalidVersion:
        return False


def _measured_already(name: str) -> Version | None:
    with contextlib.suppress(BadRequest):
        release = find_release(name, releases_measured_here() | published_releases())[0]
        return release if release in releases_measured_here() else None
    return None


def _obtain(name: str, yes: bool) -> Version:
    known = _measured_already(name)
    if known and not (yes and name in PREVIEWS):
        if name in PREVIEWS:
            print(
                f"Using {known}, which was measured here. --yes takes the newest.", file=sys.stderr
            )
        return known
    lack = (
        f"there are no published results for {name!r}; the nearest is {max(published_releases())}"
    )
    if not (yes or is_interactive()):
        raise BadRequest(f"--to: {lack}. With --yes it is installed and measured here, once")
    from torchmatrix.builds.selection import Request, configured_sources, select_builds

    with LiveProgress() as progress:
        offer = select_builds(Request(name, sources=configured_sources()), progress).offers[-1]
    if offer.build.release == known:
        return offer.build.release
    question = (
        f"torch {offer.build.version} has no published results. Install and measure it here? "
        "It is done once, and takes some minutes and up to several GB."
    )
    if not (yes or asks(question)):
        raise BadRequest(f"--to: {lack}")
    _measure(offer)
    return offer.build.release


def _measure(offer: Offer) -> None:
    # These are slow to import, and nearly every check does without them.
    from torchmatrix.corpus.apis.measuring import measure_apis
    from torchmatrix.corpus.corpus import load_corpus
    from torchmatrix.corpus.measuring.measurement import Measurement
    from torchmatrix.environments.engine import Engine
    from torchmatrix.environments.environment import Environment
    from torchmatrix.environments.store import Store

    reasons: list[str] = []

    def list_apis(environment: Environment) -> str:
        progress.step(str(environment.build), "listing its APIs")
        measure_apis(environment, engine.store)
        return "its APIs are listed"

    def give_up(_: Build, reason: str) -> None:
        reasons.append(reason)

    with LiveProgress(assume_yes=True) as progress:
        engine = Engine(Store(), progress)
        measurement = Measurement(
            load_corpus().where(lambda case: not case.library), engine, ["cpu"]
        )
        measurement.run([offer])
        (results,) = measurement.results
        if results.not_measured:
            reasons.append(results.not_measured)
        else:
            engine.run([offer], list_apis, give_up)
    if reasons:
        raise CannotMeasure(f"torch {offer.build.version} could not be measured: {reasons[0]}")
    keep_measured_here(results)
