"""From what the user asked for to the builds that answer it."""

import functools
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.builds.build import Offer, flavor_kind, this_platform, usual_python
from torchmatrix.builds.conda_forge import CONDA_FORGE
from torchmatrix.builds.interpreters import offer_of_interpreter
from torchmatrix.builds.listing import Unreachable
from torchmatrix.builds.release_terms import labels_in
from torchmatrix.builds.shards import Shard, split
from torchmatrix.builds.sources import (
    Source,
    configured_extras,
    default_sources,
    open_previews,
    open_source,
)
from torchmatrix.builds.spec import Wish, parse_spec, previews_in
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.progress import Progress

_PYTHON_MINORS = range(8, 30)
_FLAVOR = re.compile(r"cpu|cuda|cu\d+")
# These need packages and drivers of their own, and no case could use their devices.
_OTHER_GPUS = re.compile(r"xpu|rocm[\d.]*")


@dataclass(frozen=True)
class Request:
    """The builds that a user asked for, as their options name them."""

    torch: str | None = None
    flavors: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    interpreters: tuple[str, ...] = ()
    python_version: str | None = None
    requires_python: str = ""
    quick: bool = False
    shard: Shard | None = None
    labels: tuple[str, ...] = ()  # those of `torch`, kept for when it is widened to a range

    def __post_init__(self) -> None:
        for flavor in self.flavors:
            if _OTHER_GPUS.fullmatch(flavor):
                raise BadRequest(
                    f"--flavor {flavor}: ROCm and XPU builds cannot be installed",
                    "give cpu or cuda, or measure one that you have with --python",
                )
            if not _FLAVOR.fullmatch(flavor):
                raise BadRequest(f"{flavor!r} is not a flavour; give cpu, cuda or a tag like cu126")
        minor = re.fullmatch(r"3\.(\d+)", self.python_version or "3.11")
        if not minor or int(minor[1]) not in _PYTHON_MINORS:
            raise BadRequest(f"--python-version {self.python_version}: give 3.8, 3.9 or later")


@dataclass(frozen=True)
class Absence:
    """A release that exists, with no build that fits."""

    release: Version
    reason: str
    by_name: bool


@dataclass
class Selection:
    """The builds that answer a request, and what could not be found."""

    offers: list[Offer] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)
    source_errors: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    in_other_shards: list[Offer] = field(default_factory=list)

    @property
    def listed_releases(self) -> set[Version]:
        given = {offer.build.release for offer in self.offers}
        return given.union(*(source.releases() for source in self.sources))

    @property
    def complete(self) -> bool:
        return not self.source_errors and not any(absence.by_name for absence in self.absences)


def configured_sources() -> tuple[str, ...]:
    return tuple(filter(None, [os.environ.get("TORCHMATRIX_SOURCE")]))


def select_builds(request: Request, progress: Progress) -> Selection:
    selection = Selection([offer_of_interpreter(path) for path in request.interpreters])
    if not request.interpreters or request.torch or request.flavors or request.quick:
        _add_from_sources(selection, request, progress)
    unique = {offer.build.name: offer for offer in reversed(selection.offers)}
    selection.offers = sorted(unique.values(), key=lambda o: (o.build.release, o.build.name))
    for absence in selection.absences:
        progress.note(f"{absence.release} is not measured: {absence.reason}")
    if not selection.offers:
        raise CannotMeasure("no build fits this request; try another --flavor or --source")
    if request.shard:
        ours = split(selection.offers, request.shard.total)[request.shard.number - 1]
        selection.in_other_shards = [offer for offer in selection.offers if offer not in ours]
        selection.offers = ours
        if not ours:
            progress.note("There are more shards than builds, and this one has none.")
    return selection


def _add_from_sources(selection: Selection, request: Request, progress: Progress) -> None:
    flavors: Sequence[str | None] = request.flavors or [None]
    labels = labels_in(request.torch) or request.labels
    labelled = [] if request.flavors else list(filter(_FLAVOR.fullmatch, labels))
    _open_sources(selection, request, [*flavors, *labelled], progress)
    sources = selection.sources
    wishes = parse_spec(request.torch, selection.listed_releases)
    # Sources that the user lists are each measured; the default ones stand in for one another.
    groups = [[source] for source in sources] if request.sources else [sources]
    extras = functools.cache(lambda: configured_extras(progress))

    def grant(wish: Wish, flavor: str | None) -> list[Offer]:
        offers = [_first_offer(group, wish, flavor, request) for group in groups]
        if flavor and not any(offers):
            offers = [_first_offer(extras(), wish, flavor, request)]
        return [offer for offer in offers if offer]

    def labels_of(wish: Wish) -> Sequence[str]:
        return [wish.label] if wish.label else [] if any(w.label for w in wishes) else labels

    def grant_nearest(wish: Wish, flavor: str | None) -> list[Offer]:
        """--flavor decides. Without it: the label, else its kind, else the usual build."""
        liked = [] if flavor else [*labels_of(wish), *map(flavor_kind, labels_of(wish))]
        return next(filter(None, (grant(wish, one) for one in [*liked, flavor])), [])

    for flavor in flavors:
        with ThreadPoolExecutor(8) as pool:  # each may look inside a remote wheel
            granted = list(pool.map(functools.partial(grant_nearest, flavor=flavor), wishes))
        for wish, found in zip(wishes, granted, strict=True):
            _note_other_flavors(labels_of(wish), found, flavor, progress)
        offers = [offer for found in granted for offer in found]
        selection.offers += _quick_three(offers) if request.quick else offers
        reason = _why_absent(flavor, request, sources)
        selection.absences += [
            Absence(wish.releases[0], reason, wish.by_name)
            for wish, found in zip(wishes, granted, strict=True)
            if not found and (wish.by_name or not request.quick)
        ]


def _note_other_flavors(
    labels: Sequence[str], offers: list[Offer], flavor: str | None, progress: Progress
) -> None:
    for build in (offer.build for offer in offers):
        if labels and not {build.flavor, build.kind} & set(labels):
            why = f"--flavor {flavor} decides" if flavor else "the source has no such build"
            if any(map(_OTHER_GPUS.fullmatch, labels)):
                why = "ROCm and XPU builds cannot be installed"
            progress.note(f"Using {build} for +{' or +'.join(labels)}: {why}.")


def _open_sources(
    selection: Selection, request: Request, flavors: Sequence[str | None], progress: Progress
) -> None:
    for name in request.sources or [""]:
        try:
            if name:
                selection.sources.append(open_source(name, flavors, progress))
            else:
                selection.sources += default_sources(flavors, progress)
        except Unreachable as error:
            selection.source_errors.append(f"{error}; check the network, or try another --source")
    if not selection.sources:
        raise CannotMeasure(selection.source_errors[0])
    for message in selection.source_errors:
        progress.note(message)
    if not request.sources or "pytorch" in request.sources:
        for preview in previews_in(request.torch):
            try:
                selection.sources.append(open_previews(preview, flavors, progress))
            except Unreachable as error:
                raise CannotMeasure(f"--torch {preview} needs PyTorch's index: {error}") from None


def _first_offer(
    sources: Sequence[Source], wish: Wish, flavor: str | None, request: Request
) -> Offer | None:
    offers = (
        source.offer(release, flavor, _pythons_for(release, request))
        for release in wish.releases
        for source in sources
    )
    return next(filter(None, offers), None)


def _pythons_for(release: Version, request: Request) -> list[str]:
    """The usual Python, then the newer ones from the nearest, then the older ones."""
    if request.python_version:
        return [request.python_version]
    usual = Version(usual_python(release)).minor
    minors = sorted(_PYTHON_MINORS, key=lambda minor: (minor < usual, abs(minor - usual)))
    allowed = SpecifierSet(request.requires_python)
    return [f"3.{m}" for m in minors if f"3.{m}.0" in allowed or f"3.{m}.99" in allowed]


def _quick_three(offers: list[Offer]) -> list[Offer]:
    releases = sorted({offer.build.release for offer in offers})
    last_of_1x = [release for release in releases if release.major == 1][-1:]
    chosen = {*releases[:1], *last_of_1x, *releases[-1:]}
    return [offer for offer in offers if offer.build.release in chosen]


def _why_absent(flavor: str | None, request: Request, sources: Sequence[Source]) -> str:
    names = " or ".join(dict.fromkeys(source.name for source in sources))
    python = request.python_version or request.requires_python
    kind = f"{flavor} " if flavor else ""
    noun = "build" if names == CONDA_FORGE else "wheel"
    return f"no {kind}{noun} on {names} for {this_platform()}" + (
        f" and Python {python}" if python else ""
    )
