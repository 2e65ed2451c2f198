"""What a trace finds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torchmatrix.changes.coverage import Omission
from torchmatrix.corpus.edits import Edit
from torchmatrix.probe.cases import Case
from torchmatrix.usercode.trace.events import Site


@dataclass(frozen=True)
class Match:
    """A known cause, with the case that shows it and the edits that hold on the newer build."""

    cause: str
    summary: str
    case: Case
    edits: Sequence[Edit]


class Hooks(NamedTuple):
    """What a reproducer must show of some hooks: their calls, or one of their arguments."""

    hooks: list[str | None]  # the lines that register them
    argument: str = ""
    aspect: str = ""  # in which that differs
    is_absent: bool = False  # one build does not pass it


@dataclass
class Divergence:
    """One cause: a call that does something else on the newer build, with the same inputs."""

    site: Site
    aspect: str  # such as value, gradient, random, none, sharing, overwrite, error or hook count
    what: str
    values: tuple[str, str] | None = None  # on the two builds
    subject: str = ""  # what those are values of
    details: list[str] = field(default_factory=list)
    also_at: list[str] = field(default_factory=list)
    reproducer: str | None = None  # a script that was seen to differ on the two builds
    has_own_values: bool = False  # the reproducer holds values from the user's run
    is_replayed: bool = False  # the call differs on its own, so no other package is behind it
    is_fatal: bool = False  # it makes one build raise
    is_suspect: bool = (
        False  # the nearest that the trace gets to a difference that it cannot explain
    )
    origin: Site | None = None  # the earlier call that set it up
    match: Match | None = None
    hooks: Hooks | None = None

    @property
    def sentence(self) -> str:
        return f"{show_place(self.site)}: {self.what}"


@dataclass
class Explanation:
    """Why two builds differ, as far as the trace can tell."""

    divergences: list[Divergence] = field(default_factory=list)
    is_whole: bool = False  # with these taken over, nothing differs but by rounding
    holes: list[Omission] = field(default_factory=list)
    extent: str = ""  # the steps whose calls were compared, unless that is all of them

    @property
    def is_drift(self) -> bool:
        return self.is_whole and not self.divergences

    @property
    def names_a_call(self) -> bool:
        """Whether a call of torch's differs for the same inputs, which rules Python out."""
        return bool(self.divergences) and all(
            one.site.call and not one.is_suspect for one in self.divergences
        )

    @property
    def is_torchs_alone(self) -> bool:
        """Whether calls that differ on their own explain it all, which rules other packages out."""
        return self.is_whole and all(one.is_replayed for one in self.divergences)


def show_place(site: Site) -> str:
    process = f" of {site.process}" if site.process else ""
    return f"{site.at or site.library or 'in a library'}, step {site.step}{process}"


def show_call(name: str) -> str:
    """`torch.nn.functional.relu` as people write it."""
    short = name.replace("torch.nn.functional.", "F.")
    short = re.sub(
        r"^torch\.(?=Tensor\.|nn\.|autograd\.)|^torch\.(optim\.(lr_scheduler\.)?|utils\.data\.)",
        "",
        short,
    )
    return name if "`" in name else f"`{short}`"
