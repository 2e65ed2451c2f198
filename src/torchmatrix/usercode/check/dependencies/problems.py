"""What a review of the dependencies found, in words and as data."""

from dataclasses import dataclass, field

from torchmatrix.display.data import Json
from torchmatrix.text import at_most
from torchmatrix.usercode.check.dependencies.companions import Companions
from torchmatrix.usercode.check.dependencies.obstacles import (
    COMPILED,
    DISABLES,
    IMPORT,
    REQUIRES,
    Obstacle,
)
from torchmatrix.usercode.check.dependencies.search import Found

_MOST_NAMED = 12


@dataclass(frozen=True)
class Problem:
    """A package that does not work beside a target."""

    package: str
    version: str
    at: str  # its pin, or else the project's import of it
    obstacle: Obstacle
    release: str  # the nearest to the project's own on which it fails
    before: str | None  # the project's own, or a nearer one on which it imports
    target: str  # the one that `way_out` is for
    found: Found | None = None
    not_searched: str | None = None  # the reason
    imported_by: str | None = None  # another package, if the project does not import it itself

    @property
    def certainty(self) -> str:
        return "certain" if self.obstacle.is_certain else "possible"

    @property
    def move_to(self) -> str | None:
        obstacle = self.found and self.found.obstacle
        is_fit = not obstacle or (not obstacle.is_certain and self.obstacle.is_certain)
        return str(self.found.version) if self.found and is_fit else None

    @property
    def what(self) -> str:
        obstacle = self.obstacle
        if obstacle.reason == REQUIRES:
            return f"requires `{obstacle.detail}`"
        if obstacle.reason == COMPILED:
            return f"is compiled against torch ({obstacle.detail})"
        if obstacle.reason == DISABLES:
            return f"turns torch {self.release} down ({obstacle.detail}, {obstacle.at})"
        is_back = self.before and obstacle.wants_newer_torch
        when = f"{'up to' if is_back else 'from' if self.before else 'on'} {self.release}"
        verb = "cannot be imported" if obstacle.is_certain else "may fail to import"
        return f"{verb} {when} ({obstacle.detail}, {obstacle.at})"

    @property
    def way_out(self) -> str:
        if self.obstacle.reason == COMPILED:
            return f"it needs a build for {self.target}"
        if self.not_searched:
            return f"other releases were not looked up: {self.not_searched}"
        goes_back = self.obstacle.wants_newer_torch
        if not self.found:
            return f"the index has no {'earlier' if goes_back else 'later'} release"
        version, other = self.found.version, self.found.obstacle
        if other and not self.move_to:
            why = f"it requires `{other.detail}`" if other.reason == REQUIRES else other.detail
            return f"no release was found for {self.target}: {version} fails too ({why})"
        fits = "that may" if other else "that can"
        if self.obstacle.reason != IMPORT or self.release != self.target:
            fits = f"that may do for {self.target}" if other else f"for {self.target}"
        return f"the {'last' if goes_back else 'first'} release {fits} is {version}"

    @property
    def text(self) -> str:
        through = f" (imported by {self.imported_by})" if self.imported_by else ""
        return f"{self.package} {self.version}{through}: {self.what}; {self.way_out}"

    def as_data(self) -> Json:
        return {
            "package": self.package,
            "version": self.version,
            "at": self.at,
            "imported_by": self.imported_by,
            "certainty": self.certainty,
            "reason": self.obstacle.reason,
            "detail": self.obstacle.detail,
            "in_package": self.obstacle.at,
            "from": self.release,
            "target": self.target,
            "move_to": self.move_to,
            "text": self.text,
        }


@dataclass
class Review:
    """The packages that were read, and those that were not."""

    problems: list[Problem] = field(default_factory=list)
    companions: list[Companions] = field(default_factory=list)  # for each end of the targets
    read: list[str] = field(default_factory=list)
    not_looked_up: dict[str, str] = field(default_factory=dict)  # with the reason
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for what, reason in self.not_looked_up.items():
            by_reason.setdefault(reason, []).append(what)
        gaps = [
            f"Not looked up: {', '.join(at_most(one, _MOST_NAMED))} ({why})."
            for why, one in by_reason.items()
        ]
        return [*filter(None, map(str, self.companions)), *self.remarks, *gaps]

    def as_data(self) -> Json:
        return {
            "problems": [problem.as_data() for problem in self.problems],
            "companions": [
                {"torch": one.torch, **one.packages, "numpy": one.numpy, "python": one.pythons}
                for one in self.companions
            ],
            "read": self.read,
            "not_looked_up": [{"what": k, "reason": v} for k, v in self.not_looked_up.items()],
        }
