"""What `--torch` means."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchmatrix.builds.release_terms import is_specifier, plain_terms, split_label
from torchmatrix.errors import BadRequest

OLDEST_BY_DEFAULT = Version("1.8")
PREVIEWS = {"rc": "release candidate", "nightly": "nightly"}
_FORMS = "write 1.8.1, 1.11, 1.8,2.0, '>=1.13,<2.3', latest, all, nightly or rc"


@dataclass(frozen=True)
class Wish:
    """One build is wanted: of the first of these releases that has one for this machine."""

    releases: tuple[Version, ...]
    by_name: bool
    label: str | None = None  # the `cu121` of `2.1.0+cu121`


def parse_spec(spec: str | None, available: Collection[Version]) -> list[Wish]:
    terms = plain_terms(spec or "")
    if spec is not None and not terms:
        raise BadRequest(f"--torch is empty; {_FORMS}")
    specifiers = [split_label(term)[0] for term in terms if is_specifier(term)]
    names = [split_label(term) for term in terms if not is_specifier(term) and term != "all"]
    wishes = [Wish(find_release(name, available), True, label) for name, label in names]
    if specifiers or "all" in terms or not names:
        releases = _matching(",".join(specifiers), available)
        groups = [(release,) for release in releases] if "all" in terms else _by_minor(releases)
        wishes += [Wish(group, by_name=False) for group in groups]
    return sorted(wishes, key=lambda wish: wish.releases[0])


def find_release(
    name: str, available: Collection[Version], forms: str = _FORMS
) -> tuple[Version, ...]:
    """The releases that `1.11`, `1.8.1`, `latest`, `nightly` or `rc` can mean, the best first."""
    finals = sorted((release for release in available if not release.is_prerelease), reverse=True)
    if name == "latest":
        if not finals:
            raise BadRequest("there is no final release to call the latest; name a version")
        return tuple(finals)
    if name in PREVIEWS:
        if found := upcoming(name, available):
            return tuple(found)
        raise BadRequest(
            f"there is no {PREVIEWS[name]} newer than the latest release; "
            "PyTorch's index (--source pytorch) lists them while there are any"
        )
    try:
        wanted = Version(name.removesuffix(".*").removesuffix(".x"))
    except InvalidVersion:
        raise BadRequest(f"{name!r} is not a torch release; {forms}") from None
    if len(wanted.release) < 3 and not wanted.is_prerelease:
        prefix = wanted.release
        found = [release for release in finals if release.release[: len(prefix)] == prefix]
    else:
        found = [release for release in available if release == wanted]
    if not found:
        raise _no_match(name, wanted, available)
    return tuple(found)


def find_end(text: str, available: Collection[Version], forms: str, *, newest: bool) -> Version:
    """One end of a comparison. A specifier stands for the oldest or the newest that it selects."""
    terms = plain_terms(text)
    if terms and all(map(is_specifier, terms)):
        return parse_spec(text, available)[-1 if newest else 0].releases[0]
    return find_release(split_label(",".join(terms))[0], available, forms)[0]


def preview_of(release: Version) -> str | None:
    """The kind of preview that a version is, "nightly" or "rc", or None for a release."""
    if not release.is_prerelease:
        return None
    return "nightly" if release.is_devrelease else "rc"


def previews_in(spec: str | None) -> list[str]:
    """Which kinds of preview a request names."""
    patterns = {"rc": r"(?<![a-z])rc(?![a-z])", "nightly": r"nightly|\.dev"}
    return [name for name in PREVIEWS if re.search(patterns[name], (spec or "").lower())]


def upcoming(preview: str, available: Collection[Version]) -> list[Version]:
    """The previews newer than any release, newest first. An index goes on listing older ones."""
    latest = max((r for r in available if not r.is_prerelease), default=Version("0"))
    return sorted((r for r in available if preview_of(r) == preview and r > latest), reverse=True)


@functools.cache
def minor_of(release: Version) -> str:
    return f"{release.major}.{release.minor}"


def _matching(text: str, available: Collection[Version]) -> list[Version]:
    try:
        specifiers = SpecifierSet(text)
    except InvalidSpecifier:
        raise BadRequest(f"{text!r} is not a version specifier; {_FORMS}") from None
    matches = sorted(specifiers.filter(available))
    if not matches:
        mentioned = re.search(r"\d+(\.\d+)*", text)
        raise _no_match(text, Version(mentioned[0]) if mentioned else OLDEST_BY_DEFAULT, available)
    if any(specifier.operator not in ("<", "<=", "!=") for specifier in specifiers):
        return matches
    return [release for release in matches if release >= OLDEST_BY_DEFAULT] or matches


def _by_minor(releases: list[Version]) -> list[tuple[Version, ...]]:
    return [tuple(reversed(list(patches))) for _, patches in groupby(releases, minor_of)]


def nearest_release(wanted: Version, available: Collection[Version]) -> Version:
    def distance(release: Version) -> tuple[int, ...]:
        same_minor = minor_of(release) == minor_of(wanted)
        return (
            abs(release.major - wanted.major),
            abs(release.minor - wanted.minor) if release.major == wanted.major else -release.minor,
            abs(release.micro - wanted.micro) if same_minor else -release.micro,
        )

    return min(sorted(available, reverse=True), key=distance)  # of a minor's nightlies, the newest


def _no_match(text: str, wanted: Version, available: Collection[Version]) -> BadRequest:
    nearest = f"; the nearest is {nearest_release(wanted, available)}" if available else ""
    return BadRequest(f"no torch release matches {text!r}{nearest}")
