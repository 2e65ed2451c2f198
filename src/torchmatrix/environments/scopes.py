"""The releases that a requirement is for: the `2.4` of `2.4:transformers==4.40`."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.builds.release_terms import is_specifier, plain_terms, split_label
from torchmatrix.builds.spec import PREVIEWS, preview_of
from torchmatrix.errors import BadRequest

_TERM = re.compile(r"[<>=!~][^@/]*|v?\d[\w.*+-]*|latest|nightly|rc|all")


def split_scope(text: str, where: str) -> tuple[str | None, str]:
    """What comes before a colon is a scope if `--torch` could take it, unlike `https` or `C`."""
    scope, colon, rest = text.partition(":")
    terms = plain_terms(scope)
    if not (colon and terms and all(map(_TERM.fullmatch, terms))):
        return None, text
    try:
        covers(scope, Version("1"), None)
    except ValueError:
        raise BadRequest(
            f"{where}: {scope!r} names no release of torch; write it like '2.4:numpy<2' or "
            "'>=1.13,<2.3:numpy<2'"
        ) from None
    if not rest.strip():
        raise BadRequest(f"{where}: nothing follows {scope + ':'!r}; write it like '2.4:numpy<2'")
    return ",".join(terms), rest.strip()


def covers(scope: str, release: Version, latest: Version | None) -> bool:
    """As for `--torch`, each name counts by itself, and the specifiers count together."""
    terms = [split_label(term)[0] for term in plain_terms(scope)]
    specifiers = ",".join(filter(is_specifier, terms))
    answers = [_names(t, release, latest) for t in terms if not is_specifier(t) and t != "all"]
    if specifiers or "all" in terms:
        answers.append(SpecifierSet(specifiers).contains(release, prereleases=True))
    return any(answers)


def _names(name: str, release: Version, latest: Version | None) -> bool:
    if name == "latest":
        return release == latest
    if name in PREVIEWS:
        return preview_of(release) == name
    wanted = Version(name.removesuffix(".*").removesuffix(".x"))
    if wanted.is_prerelease:
        return release == wanted
    return release.release[: len(wanted.release)] == wanted.release
