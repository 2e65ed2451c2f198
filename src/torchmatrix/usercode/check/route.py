"""From which measured release to which others."""

import contextlib
import functools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from torchmatrix.builds.spec import nearest_release, parse_spec, previews_in
from torchmatrix.changes.releases import Boundary
from torchmatrix.corpus.causes import declared_causes
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped
from torchmatrix.results.folder import published_releases, read_folder
from torchmatrix.results.format import Results

# conda-forge puts its build number in the version, as in 2.4.1.post300. The source is the same.
_PACKAGING = re.compile(r"\.post\d+|\+[\w.]+")


@dataclass
class Measured:
    """The results that a check goes by: those in a folder, or else the published ones."""

    folder: Path | None = None

    @functools.cached_property
    def results(self) -> list[Results]:
        return read_folder(self.folder or shipped("reports"))

    @functools.cached_property
    def releases(self) -> set[Version]:
        return {r.build.release for r in self.results} if self.folder else published_releases()

    def targets_of(self, spec: str) -> list[str]:
        """What `--to` means. A range stands for every release in it, since a patch can differ."""
        spec = _PACKAGING.sub("", spec)
        is_range = any(sign in spec for sign in "<>~!")
        releases = self.releases
        if (previews := previews_in(spec)) and not any(r.is_prerelease for r in releases):
            latest = max(releases)
            raise BadRequest(f"--to: no {previews[0]} has results; the nearest is {latest}")
        try:
            wishes = parse_spec(f"{spec},all" if is_range else spec, releases)
        except BadRequest as error:
            lack = f"there are no {'' if self.folder else 'published '}results for"
            text = str(error).replace("--torch is empty", "it is empty")
            raise BadRequest(f"--to: {text.replace('no torch release matches', lack)}") from None
        return [str(release) for release in sorted({wish.releases[0] for wish in wishes})]

    def release_named(self, name: str) -> str:
        """What `--from` means. It may be a release that has no results."""
        name = _PACKAGING.sub("", name.strip())
        with contextlib.suppress(BadRequest):
            if (
                not any(sign in name for sign in "<>~!,")
                and len(found := self.targets_of(name)) == 1
            ):
                return found[0]
        if not re.fullmatch(r"\d+\.\d+(\.\d+)?((a|rc|\.dev)\d+)?", name):
            raise BadRequest(f"--from: {name!r} is not one release; write it like 1.13.1")
        return name

    def nearest(self, version: str) -> str:
        """The release itself, if it has results."""
        return str(nearest_release(Version(version), self.releases))


@dataclass(frozen=True)
class Route:
    """The user's release, and those that they want to run on."""

    own: str
    start: str  # `own`, or the nearest release that has results
    targets: list[str]  # oldest first
    measured: Measured
    is_known: bool = True  # False if nothing says which release the user has

    @classmethod
    def between(cls, old: str, new: str, measured: Measured) -> "Route":
        return cls(old, measured.nearest(old), [measured.nearest(new)], measured)

    @classmethod
    def to(cls, targets: list[str], measured: Measured) -> "Route":
        """From no release, so that all there is to find is what fails on the targets."""
        return cls(targets[0], targets[0], targets, measured, is_known=False)

    @property
    def today(self) -> str | None:
        return self.start if self.is_known else None

    def to_all_older(self) -> "Route":
        older = sorted(one for one in self.measured.releases if one < Version(self.start))
        return replace(self, targets=list(map(str, older)) or self.targets)

    @property
    def is_own_measured(self) -> bool:
        return self.start in (self.own, _PACKAGING.sub("", self.own))

    @property
    def words(self) -> str:
        first, last = self.targets[0], self.targets[-1]
        if not self.is_known:
            return (
                f"on {first}"
                if first == last
                else f"on {len(self.targets)} releases ({first}–{last})"
            )
        if first == last:
            return f"from {self.start} to {first}"
        return f"between {self.start} and {len(self.targets)} releases ({first}–{last})"

    @property
    def nearest_first(self) -> list[str]:
        """The newer targets, and then the older ones."""
        older = [target for target in self.targets if Version(target) < Version(self.start)]
        newer = [target for target in self.targets if Version(target) > Version(self.start)]
        return [*newer, *reversed(older)]

    @property
    def goes_back(self) -> bool:
        return Version(self.targets[0]) < Version(self.start)

    def causes_in(self, corpus: Corpus) -> set[str]:
        """Those that a case declares on the way. No results are read, so a run starts at once."""
        ends = sorted([self.start, *self.targets], key=Version)
        span = Boundary.between(ends[0], ends[-1])
        return {cause for case in corpus.questions for cause in declared_causes(case, span)}
