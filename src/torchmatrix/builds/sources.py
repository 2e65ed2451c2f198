"""The places that builds come from."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import msgspec
from packaging.version import Version

from torchmatrix.builds import http
from torchmatrix.builds.build import Build, Offer, flavor_kind, this_platform
from torchmatrix.builds.conda_forge import CONDA_FORGE, open_conda_forge
from torchmatrix.builds.contents import look_inside
from torchmatrix.builds.listing import Unreachable, check_hosts, list_index, list_page, local_path
from torchmatrix.builds.pytorch_index import CUDA_TAG, channel_root, list_channel
from torchmatrix.builds.settings import PYPI, read_index_settings
from torchmatrix.builds.spec import preview_of
from torchmatrix.builds.wheels import Wheel
from torchmatrix.errors import BadRequest, CannotMeasure, without_credentials
from torchmatrix.files import short_hash
from torchmatrix.progress import Progress


class Source(Protocol):
    """One place that lists releases and offers builds of them."""

    @property
    def name(self) -> str: ...

    def releases(self) -> set[Version]:
        """Every release that it lists, for any platform."""

    def offer(self, release: Version, flavor: str | None, pythons: Sequence[str]) -> Offer | None:
        """The build for the first of `pythons` that has one. No flavour means CPU if possible."""


@dataclass(frozen=True)
class WheelSource:
    """An index or a folder, with the wheels that it lists."""

    name: str
    wheels: list[Wheel]
    companions: str | None = None

    def releases(self) -> set[Version]:
        return {wheel.release for wheel in self.wheels if not wheel.yanked}

    def offer(self, release: Version, flavor: str | None, pythons: Sequence[str]) -> Offer | None:
        wheels = [
            wheel
            for wheel in self.wheels
            if wheel.release == release and not wheel.yanked and _may_be(wheel.label, flavor)
        ]
        wheels.sort(key=_preference, reverse=True)
        for python in pythons:
            for wheel in (wheel for wheel in wheels if wheel.fits(python)):
                offer = self._offer_of(wheel, python)
                if flavor in (None, offer.build.flavor, offer.build.kind):
                    return offer
        return None

    def _offer_of(self, wheel: Wheel, python: str) -> Offer:
        contents = look_inside(wheel)
        build = Build(
            version=str(wheel.release),
            flavor=contents.flavor,
            source=self.name,
            python=python,
            platform=this_platform(),
            file=wheel.file,
            sha256=contents.sha256,
            fingerprint=None if contents.sha256 else short_hash(without_credentials(wheel.url)),
        )
        return Offer(build, wheel.url, contents.size, contents.unpacked_size, self.companions)


@dataclass(frozen=True)
class PreviewSource:
    """The nightlies or the release candidates on PyTorch's index.

    A candidate's file has the version of the release that it will become. We call it `2.17.0rc`.
    """

    preview: str
    listed: WheelSource
    name: str = "pytorch"

    def releases(self) -> set[Version]:
        return set(self._listed_as())

    def offer(self, release: Version, flavor: str | None, pythons: Sequence[str]) -> Offer | None:
        listed = self._listed_as().get(release)
        offer = self.listed.offer(listed, flavor, pythons) if listed else None
        if offer is None:
            return None
        build = msgspec.structs.replace(offer.build, version=self._version_of(offer.build.release))
        if self.preview == "rc" and not build.sha256:  # the next candidate will have this address
            today = short_hash(build.fingerprint, datetime.date.today())
            build = msgspec.structs.replace(build, fingerprint=today)
        # PyPI has neither its torchvision nor, as yet, all of its CUDA libraries.
        return replace(
            offer, build=build, companions=f"{channel_root(self.preview)}/{build.flavor}"
        )

    def _listed_as(self) -> dict[Version, Version]:
        names = {Version(self._version_of(listed)): listed for listed in self.listed.releases()}
        return {name: listed for name, listed in names.items() if preview_of(name) == self.preview}

    def _version_of(self, listed: Version) -> str:
        is_plain = str(listed) == listed.base_version
        return f"{listed}rc" if self.preview == "rc" and is_plain else str(listed)


def _may_be(label: str | None, flavor: str | None) -> bool:
    if label is None or label == flavor:
        return True
    is_plain = label == "cpu" or CUDA_TAG.fullmatch(label) is not None
    return is_plain and flavor in (None, flavor_kind(label))


def _preference(wheel: Wheel) -> tuple[object, ...]:
    """The CPU wheel, else the default one, else the newest CUDA; and of each the last upload."""
    cuda = int(wheel.label[2:]) if CUDA_TAG.fullmatch(wheel.label or "") and wheel.label else 0
    return wheel.label == "cpu", wheel.label is None, cuda, wheel.build_tag


def open_source(
    name: str, flavors: Sequence[str | None], progress: Progress, *, patient: bool = True
) -> Source:
    source: Source
    if name == CONDA_FORGE:
        source = open_conda_forge(progress)
    elif name == "pytorch":
        wheels = list_channel(channel_root(None), flavors, progress, patient=patient)
        if not patient:
            check_hosts(sorted(wheels, key=lambda wheel: wheel.release))
        source = WheelSource(name, wheels)
    elif name == "pypi":
        source = _pypi(progress)
    elif http.is_remote(name):
        index = name.rstrip("/").removesuffix("/torch")
        source = WheelSource("index", list_index(index, progress), index)
    elif local_path(name).is_dir():
        source = WheelSource("folder", list_page(name, progress), str(local_path(name)))
    else:
        shown = re.sub(r"^(?:\w+://)?(?:[^/]*@)?([\w-]+(?:[.:][\w-]+)+)/.+", r"\1/...", name)
        raise BadRequest(
            f"{shown!r} is not a source; "
            "give pytorch, pypi, conda-forge, an index URL or a folder of wheels"
        )
    if not source.releases():
        raise CannotMeasure(f"{name} has no torch wheels", "check it, or choose another --source")
    return source


def open_previews(preview: str, flavors: Sequence[str | None], progress: Progress) -> Source:
    wheels = list_channel(channel_root(preview), flavors, progress, patient=True)
    return PreviewSource(preview, WheelSource("pytorch", wheels))


def default_sources(flavors: Sequence[str | None], progress: Progress) -> list[Source]:
    """The sources to use when the user names none.

    PyTorch's index comes first, for its small CPU wheels. On Linux `cuda` means PyPI's, like pip.
    """
    on_linux = this_platform().startswith("linux")
    from_pytorch = [flavor for flavor in flavors if not (flavor == "cuda" and on_linux)]
    sources = []
    if from_pytorch and not read_index_settings().no_index:
        try:
            sources.append(open_source("pytorch", from_pytorch, progress, patient=False))
        except CannotMeasure as error:
            kind = ", which on Linux are CUDA builds and far larger" if on_linux else ""
            progress.note(f"PyTorch's index: {error.cause}. Taking PyPI's wheels{kind}.")
    if not sources or len(from_pytorch) < len(flavors):
        sources.append(open_source("pypi", flavors, progress))
    return sources


def configured_extras(progress: Progress) -> list[Source]:
    """The user's find-links and extra indexes, for a flavour that the source lacks."""
    settings = read_index_settings()
    places: list[tuple[str, Callable[[str, Progress], list[Wheel]]]]
    places = [(address, list_page) for address in settings.find_links]
    places += [(address, list_index) for address in settings.extra_indexes]
    sources: list[Source] = []
    for address, list_wheels in places:
        try:
            name = "index" if http.is_remote(address) else "folder"
            sources.append(WheelSource(name, list_wheels(address, progress)))
        except Unreachable as error:
            progress.note(str(error))
    return sources


def _pypi(progress: Progress) -> WheelSource:
    settings = read_index_settings()
    if settings.no_index:
        pages = [list_page(address, progress) for address in settings.find_links]
        return WheelSource("folder", [wheel for page in pages for wheel in page])
    return WheelSource("pypi", list_index(settings.index or PYPI, progress))
