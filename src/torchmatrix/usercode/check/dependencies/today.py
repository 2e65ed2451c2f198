"""The release of torch that a project is on today."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchmatrix.results.folder import published_releases
from torchmatrix.usercode.check.dependencies.installed import find_site
from torchmatrix.usercode.check.dependencies.pins import read_pins


@dataclass(frozen=True)
class Today:
    """A release, with no local label, and what says so."""

    version: str
    origin: str  # `requirements.txt:3`, or `the environment .venv`


def torch_today(folder: Path, python: str | None = None) -> Today | None:
    """From the interpreter if one is given, else from a lock file or a pin, else as installed."""
    site = find_site(folder, python)
    installed = None
    if site and (torch := site.packages.get("torch")):
        installed = Today(Version(torch.version).public, f"the environment {site.prefix}")
    if installed and python:
        return installed
    pins = read_pins(folder).of("torch")
    if exact := [pin for pin in pins if pin.version]:
        # One file can pin a release for each Python or platform.
        alike = [pin for pin in exact if pin.file == exact[0].file]
        pin = next((pin for pin in alike if installed and pin.allows(installed.version)), exact[0])
        return Today(_with_patch(str(pin.version)), pin.place)
    releases = sorted(published_releases(), reverse=True)
    for pin in pins:
        allowed = list(filter(pin.allows, releases))
        if (
            allowed
            and allowed[0] != releases[0]
            and not (installed and pin.allows(installed.version))
        ):
            return Today(str(allowed[0]), pin.place)  # what an installer takes
    return installed


def _with_patch(version: str) -> str:
    """`==2.1` means 2.1.0."""
    parsed = Version(version)
    return version if parsed.is_prerelease else f"{parsed.major}.{parsed.minor}.{parsed.micro}"
