"""Give the builds the same version of each package, so that only torch differs between them.

Left alone, each build takes the newest version that suits its Python and its torch. So the oldest
of those is the only one that all could have. A build that cannot have it keeps its own.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from torchmatrix.builds.build import INTERPRETER, Build, Offer
from torchmatrix.environments.pins import pins_for
from torchmatrix.environments.requirements import Requirements, name_in
from torchmatrix.environments.uv import Conflict
from torchmatrix.errors import CannotMeasure

Versions = dict[str, str]

# Each release of torch has its own bounds for these.
OF_TORCH = re.compile(
    r"torch(vision|audio|text|data|codec)?|(pytorch-)?triton|nvidia-.*|cuda-.*"
    r"|setuptools|sympy|mpmath|typing-extensions"
)


@dataclass
class SameVersions:
    """`resolve` gives the versions that a build would get."""

    requirements: Requirements
    resolve: Callable[[Offer, Requirements], Versions]
    chosen: Versions = field(default_factory=dict)  # of the packages that would differ
    _held: dict[Build, Versions] = field(default_factory=dict)

    def choose(self, offers: Sequence[Offer]) -> None:
        """The oldest release of each kind stands for the others, and so does the newest of all."""
        kinds: dict[object, Offer] = {}
        in_order = sorted(offers, key=lambda offer: offer.build.release)
        for offer in in_order:
            kinds.setdefault((offer.build.python, self._wanted(offer)), offer)
        if self.requirements.packages and in_order and in_order[-1] not in kinds.values():
            kinds["newest"] = in_order[-1]  # a package may ask for a newer torch
        found: dict[str, set[str]] = {}
        for offer in kinds.values() if len(kinds) > 1 else ():
            with contextlib.suppress(CannotMeasure, OSError):  # its install will report that
                for name, version in self._versions(offer, self._wanted(offer)).items():
                    found.setdefault(name, set()).add(version)
        scoped = (own.packages + own.constraints for _, own in self.requirements.scoped)
        apart = {name_in(line) for lines in scoped for line in lines}
        self.chosen = {
            name: min(versions, key=Version)
            for name, versions in found.items()
            if len(versions) > 1 and name not in apart and not OF_TORCH.fullmatch(name)
        }

    def applied(self, offer: Offer, wanted: Requirements) -> Requirements:
        """`wanted`, with each chosen version that this build can have."""
        if offer.build not in self._held:
            self._held[offer.build] = self._possible(offer)
        return _pinned(offer.build, wanted, self._held[offer.build])

    def _possible(self, offer: Offer) -> Versions:
        held, wanted = self.chosen, self.requirements.on(offer.build.release)
        while held:
            try:
                self._versions(offer, _pinned(offer.build, wanted, held))
                break
            except Conflict as conflict:
                named = [word for word in re.findall(r"[\w-]+", str(conflict)) if word in held]
                held = {k: v for k, v in held.items() if named and k != named[0]}
            except (CannotMeasure, OSError):
                held = {}
        return held

    def _wanted(self, offer: Offer) -> Requirements:
        return _with_numpy(offer.build, self.requirements.on(offer.build.release))

    def _versions(self, offer: Offer, wanted: Requirements) -> Versions:
        return self.resolve(offer, wanted) if wanted.packages else {}


def _with_numpy(build: Build, wanted: Requirements) -> Requirements:
    """Each build of ours has NumPy, though nobody asks for it."""
    if build.source == INTERPRETER or "numpy" in map(name_in, wanted.packages):
        return wanted
    own = [pin for pin in pins_for(build.release) if name_in(pin) == "numpy"]
    is_bounded = "numpy" in map(name_in, wanted.constraints)
    return replace(wanted, packages=(*wanted.packages, *(["numpy"] if is_bounded else own)))


def _pinned(build: Build, wanted: Requirements, held: Versions) -> Requirements:
    """An old version may have no wheel for a new Python, and is then not worth compiling."""
    wanted = _with_numpy(build, wanted) if "numpy" in held else wanted
    return replace(
        wanted,
        constraints=(*wanted.constraints, *(f"{name}=={held[name]}" for name in held)),
        index_lines=(*wanted.index_lines, *(f"--only-binary {name}" for name in held)),
    )
