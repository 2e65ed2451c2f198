"""From a name that the project imports to the release of the package that it would get."""

import sys
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix.usercode.check.dependencies.index import Index, NotLookedUp, Releases
from torchmatrix.usercode.check.dependencies.installed import Site
from torchmatrix.usercode.check.dependencies.packages import InstalledPackage, Package, WheelPackage
from torchmatrix.usercode.check.dependencies.pins import PYTHON, Pin, Pins
from torchmatrix.usercode.check.dependencies.search import usable

_MOST_GUESSES = 3
NO_DEPENDENCY = {*sys.stdlib_module_names, "torch", "torchgen", "functorch", "__main__"}


@dataclass(frozen=True)
class Located:
    """A package, and the pin that asks for it."""

    package: Package
    pin: Pin | None
    is_direct: bool  # it came from no index, so none is asked about it


class Locator:
    """Only a name that the project pins or has installed is ever sent to an index."""

    def __init__(self, pins: Pins, site: Site | None, index: Index, python: str) -> None:
        self._pins, self._site, self._index, self._python = pins, site, index, python
        self._releases: dict[str, Releases] = {}

    def names_for(self, module: str) -> list[str]:
        """The packages that may hold it, such as `open-clip-torch` for `open_clip`."""
        if module in NO_DEPENDENCY:
            return []
        if self._site and (owner := self._site.owner_of(module)):
            return [owner.name]
        plain = module.lower().replace("_", "-")
        pinned = {pin.name for pin in self._pins.pins} - {PYTHON, "torch"}
        alike = (name for name in pinned if _core(plain) and _core(plain) in _core(name))
        return (
            [plain]
            if plain in pinned
            else sorted(alike, key=lambda one: (len(one), one))[:_MOST_GUESSES]
        )

    def locate(self, name: str) -> Located:
        """As it is pinned. Within a range, as it is installed, or else the newest."""
        pins = self._pins.of(name)
        pin = next((one for one in pins if one.version), pins[0] if pins else None)
        installed = self._site.packages.get(name) if self._site else None
        is_direct = any(one.is_direct for one in pins) or bool(installed and installed.is_direct)
        if installed and (not pin or pin.allows(installed.version)):
            return Located(InstalledPackage(installed), pin, is_direct)
        if is_direct or not pin:
            raise NotLookedUp("it is not installed, and does not come from an index")
        releases = self.releases(name)
        allowed = [v for v in (releases if pin.version else usable(releases)) if pin.allows(v)]
        if not allowed:
            raise NotLookedUp(f"the index has no wheel of {name}{pin.specifier}")
        return Located(self.release(name, allowed[-1]), pin, is_direct)

    def releases(self, name: str) -> Releases:
        if name not in self._releases:
            named = (pin.index for pin in self._pins.of(name) if pin.index)
            self._releases[name] = self._index.releases(name, next(named, None))
        return self._releases[name]

    def release(self, name: str, version: Version) -> Package:
        return WheelPackage(name, self.releases(name)[version], self._index, self._python)


def _core(name: str) -> str:
    return name.replace("pytorch", "").replace("torch", "").replace("-", "")
