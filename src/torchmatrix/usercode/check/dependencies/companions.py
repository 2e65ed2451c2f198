"""The torchvision, torchaudio, NumPy and Python that go with a release of torch."""

import bisect
import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from packaging.requirements import Requirement
from packaging.version import Version

from torchmatrix.builds.build import usual_python
from torchmatrix.builds.listing import recall, remember
from torchmatrix.environments.pins import pins_for
from torchmatrix.files import short_hash
from torchmatrix.results.folder import read_published
from torchmatrix.usercode.check.dependencies.index import A_DAY, Index, NotLookedUp
from torchmatrix.usercode.check.dependencies.obstacles import torch_range, unmet_requirement
from torchmatrix.usercode.check.dependencies.packages import WheelPackage
from torchmatrix.usercode.check.dependencies.search import usable

RELEASED_WITH_TORCH = ("torchvision", "torchaudio")
_PYTHONS = [f"3.{minor}" for minor in range(6, 30)]


class Companions(msgspec.Struct):
    """`packages` has None where the index has no release for this torch."""

    torch: str
    packages: dict[str, str | None] = {}
    pythons: list[str] = []  # those that it has a wheel for, on this platform
    numpy: str = ""  # a specifier, empty if any will do
    measured_with: dict[str, str] = {}  # the NumPy and the Python of the published results
    not_looked_up: dict[str, str] = {}

    def __str__(self) -> str:
        parts = [f"{name} {one}" if one else f"no {name}" for name, one in self.packages.items()]
        numpy, python = map(self.measured_with.get, ("numpy", "python"))
        if numpy or self.numpy:
            parts.append(f"NumPy{self.numpy}" + (f" (measured with {numpy})" if numpy else ""))
        if self.pythons:
            parts.append(f"Python {self.python_range}")
        elif python:
            parts.append(f"Python (measured with {python})")
        return f"With torch {self.torch} go: {', '.join(parts)}." if parts else ""

    @property
    def python_range(self) -> str:
        return "–".join(dict.fromkeys([self.pythons[0], self.pythons[-1]]))


def companions_of(release: str, index: Index) -> Companions:
    key = f"companions {short_hash(release, index.key)}"
    if found := recall(key, Companions, A_DAY):
        return found
    numpy = [one for one in map(Requirement, pins_for(Version(release))) if one.name == "numpy"]
    found = Companions(release, numpy=",".join(filter(None, (str(one.specifier) for one in numpy))))
    for results in read_published([release]):
        if "numpy" in results.packages and results.build.source == "pypi":
            found.measured_with = {
                "numpy": results.packages["numpy"],
                "python": results.build.python,
            }
    with ThreadPoolExecutor() as pool:
        pythons = pool.submit(_pythons, release, index)
        asked = {
            name: pool.submit(_newest_for, name, release, index) for name in RELEASED_WITH_TORCH
        }
    for name, answer in asked.items():
        with _noting_failure(name, found):
            found.packages[name] = answer.result()
    with _noting_failure("Python", found):
        found.pythons = pythons.result()
    if not found.not_looked_up:
        remember(key, found)
    return found


@contextlib.contextmanager
def _noting_failure(name: str, found: Companions) -> Iterator[None]:
    try:
        yield
    except NotLookedUp as error:
        found.not_looked_up[f"the {name} for torch {found.torch}"] = str(error)


def _pythons(release: str, index: Index) -> list[str]:
    wheels = index.releases("torch").get(Version(release), [])
    built_for = [
        one for one in _PYTHONS if any(f"-cp{one.replace('.', '')}-" in w.file for w in wheels)
    ]
    return [python for python in built_for if any(wheel.fits(python) for wheel in wheels)]


def _newest_for(name: str, release: str, index: Index) -> str | None:
    """One whose metadata names no torch is no evidence, so it counts as too new."""
    releases, python = index.releases(name), usual_python(Version(release))
    packages = [WheelPackage(name, releases[one], index, python) for one in usable(releases)]
    if not packages:
        raise NotLookedUp("the index has no wheel of it")

    def is_too_new(package: WheelPackage) -> bool:
        obstacle = unmet_requirement(package, release)
        return obstacle.wants_newer_torch if obstacle else not torch_range(package, release)

    end = len(packages)
    if is_too_new(packages[-1]):
        end = bisect.bisect_left(packages, True, hi=end - 1, key=is_too_new)
    is_fit = end and not unmet_requirement(packages[end - 1], release)
    return str(packages[end - 1].version) if is_fit else None
