"""The pins that must move for a target, and to what."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.usercode.check.dependencies.companions import Companions
from torchmatrix.usercode.check.dependencies.installed import Site
from torchmatrix.usercode.check.dependencies.pins import PYTHON, Pin, Pins, Style, read_pins
from torchmatrix.usercode.check.dependencies.problems import Review


@dataclass(frozen=True)
class Move:
    """`version` is None if no release was found that would do."""

    pin: Pin
    version: str | None
    why: str

    @property
    def replacement(self) -> str | None:
        """The text for the pin's span. None for a lock file or an address, which no edit moves."""
        pin, version = self.pin, self.version
        if version is None or pin.style in (Style.LOCK, Style.ADDRESS):
            return None
        is_fixed = pin.specifier.startswith("==") and "," not in pin.specifier
        if pin.style is Style.BARE or (pin.style is Style.POETRY and pin.version):
            return version
        if pin.style is Style.CONDA:
            return f"={version}"
        if pin.name == PYTHON:
            return f"=={version}.*" if is_fixed else f">={version}"
        return f"=={version}" if is_fixed or pin.name in _TIED else f">={version}"


# A newer one than was asked for would bring another torch, or not go with this one.
_TIED = ("torch", "torchvision", "torchaudio", "numpy")


def pins_to_move(folder: Path, target: str, review: Review) -> list[Move]:
    """`review` is that of the same folder and target."""
    pins = read_pins(folder)
    moves = [
        Move(pin, target, "it is the target") for pin in pins.of("torch") if not pin.allows(target)
    ]
    for companions in (one for one in review.companions if one.torch == target):
        moves += _for_companions(companions, pins)
    for problem in (one for one in review.problems if one.target == target):
        if problem.obstacle.is_certain and not any(m.pin.name == problem.package for m in moves):
            stuck = [p for p in pins.of(problem.package) if p.allows(problem.version)]
            moves += [Move(pin, problem.move_to, f"it {problem.what}") for pin in stuck]
    return moves


def misfits(companions: Companions, pins: Pins, site: Site | None) -> list[str]:
    """Sentences on the project's Python and NumPy, where they do not go with the release."""
    moves = {m.pin.name: m for m in reversed(list(_for_companions(companions, pins)))}
    found = [
        f"{move.pin.place} asks for {name}{move.pin.specifier}, but {move.why}."
        for name, move in moves.items()
        if name in (PYTHON, "numpy")
    ]
    python = site and site.python
    if python and companions.pythons and python not in companions.pythons and PYTHON not in moves:
        found.append(f"The environment has Python {python}, but {_needs_python(companions)}.")
    return found


def _for_companions(companions: Companions, pins: Pins) -> Iterator[Move]:
    torch = f"torch {companions.torch}"
    for name, version in companions.packages.items():
        for pin in pins.of(name):
            if pin.specifier and not (version and pin.allows(version)):
                yield Move(pin, version, f"it must be the release for {torch}")
    for pin in pins.of(PYTHON) if companions.pythons else ():
        if not any(
            pin.allows(f"{one}.{patch}") for one in companions.pythons for patch in range(30)
        ):
            is_too_new = any(
                pin.allows(f"3.{Version(companions.pythons[-1]).minor + n}") for n in range(1, 9)
            )
            yield Move(pin, companions.pythons[-1 if is_too_new else 0], _needs_python(companions))
    measured = companions.measured_with.get("numpy")
    for pin in pins.of("numpy"):
        is_kept = pin.allows(measured) if measured else not pin.version
        if not (is_kept or (pin.version or "2") in SpecifierSet(companions.numpy)):
            yield Move(pin, measured, f"{torch} needs numpy{companions.numpy}")


def _needs_python(companions: Companions) -> str:
    return f"torch {companions.torch} has wheels for Python {companions.python_range} only"
