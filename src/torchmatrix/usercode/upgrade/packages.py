"""Give the new build the old one's packages wherever they fit, and move the pins that must move."""

import functools
import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from torchmatrix.builds.build import INTERPRETER
from torchmatrix.environments.pins import pins_for
from torchmatrix.environments.requirements import name_in
from torchmatrix.environments.same_versions import OF_TORCH, SameVersions
from torchmatrix.text import at_most
from torchmatrix.usercode.check.checking import Check
from torchmatrix.usercode.check.dependencies.installed import Installed, Site, find_site
from torchmatrix.usercode.check.dependencies.moves import pins_to_move
from torchmatrix.usercode.check.dependencies.pins import read_pins
from torchmatrix.usercode.check.dependencies.problems import Review
from torchmatrix.usercode.check.dependencies.review import review_dependencies
from torchmatrix.usercode.check.scan.files import shown
from torchmatrix.usercode.check.scan.findings import way_of
from torchmatrix.usercode.check.scan.scanning import scan
from torchmatrix.usercode.check.unrun_lines import files_of
from torchmatrix.usercode.launch.building import resolved_versions
from torchmatrix.usercode.launch.usage import Usage
from torchmatrix.usercode.upgrade.bench import Bench
from torchmatrix.usercode.upgrade.drafts import Draft
from torchmatrix.usercode.upgrade.outcome import Outcome
from torchmatrix.usercode.upgrade.pins import add_moves

_MOST_NAMED = 8
_COMPILED = (".so", ".pyd", ".dylib")
_BESIDE_TORCH = ("torchvision", "torchaudio", "torchtext", "torchdata", "torchcodec")


@dataclass
class Packages:
    """`check` is that of the program on the old build."""

    check: Check
    offline: bool = False

    def prepare(self, bench: Bench, usage: Usage, outcome: Outcome) -> None:
        """A new side that the user gives is taken as it is."""
        Draft().take_effect()
        check = self.check
        files = files_of(check.program, check.arguments, check.settings)
        imported = scan(files, way_of(check.route)).imported
        folder = check.program.file.resolve().parent if check.program.file else Path.cwd()
        folder = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
        is_ours = bench.new.build.source != INTERPRETER
        site = find_site(folder, bench.old.location)
        assert site
        used = _used(site, usage.modules or {name.partition(".")[0] for name in imported})
        review = Review()
        if read_pins(folder).pins or (is_ours and any(map(_needs_torch, used))):
            review = review_dependencies(
                folder,
                {name: shown(place) for name, place in imported.items()},
                check.route.start,
                check.route.targets,
                python=bench.old.location,
                offline=self.offline,
            )
            add_moves(outcome, pins_to_move(folder, check.route.targets[0], review), review)
        if is_ours:
            _carry_over(bench, site, used, review, outcome)


def _used(site: Site, modules: Collection[str]) -> list[Installed]:
    def tops(package: Installed) -> set[str]:
        recorded = (file.partition("/")[0].partition(".")[0] for file in package.files)
        return {*recorded, *package.read("top_level.txt").split()}

    return [
        package
        for name, package in site.packages.items()
        if (name in _BESIDE_TORCH or not OF_TORCH.fullmatch(name))
        and (_is_editable(package) or not tops(package).isdisjoint(modules))
    ]


def _needs_torch(package: Installed) -> bool:
    return "torch" in package.read("METADATA") and package.name != "numpy"


def _is_editable(package: Installed) -> bool:
    return '"editable":true' in package.read("direct_url.json").replace(" ", "")


def _carry_over(
    bench: Bench, site: Site, used: list[Installed], review: Review, outcome: Outcome
) -> None:
    given, new = bench.requirements, bench.new
    named = set(map(name_in, given.packages))
    used = [package for package in used if package.name not in named]
    copied = [package for package in used if _can_be_copied(package)]
    bench.own_packages = [_copy(copied, site, bench.folder / "packages")]
    names = [package.name for package in used if package not in copied]
    moved = {
        problem.package: problem.move_to
        for problem in review.problems
        if problem.move_to and problem.obstacle.is_certain
    }
    bounds = {pin.name: pin.specifier for pin in map(Requirement, pins_for(new.build.release))}
    held = {
        name: moved.get(name, package.version.partition("+")[0])
        for name, package in site.packages.items()
        if not (OF_TORCH.fullmatch(name) or name in named or package in copied)
        and (name not in bounds or package.version in bounds[name])
    }
    wanted = replace(given, packages=(*given.packages, *names), optional=(*given.optional, *names))
    resolve = functools.partial(resolved_versions, bench.engine.store, bench.workspace)
    bench.engine.progress.step(str(new.build), "choosing its packages")
    bench.requirements = SameVersions(wanted, resolve, held).applied(new, wanted)
    bench.engine.progress.finish(str(new.build), f"it gets {_some(names) or 'no other package'}")


def _can_be_copied(package: Installed) -> bool:
    """No index has what came from a folder or a repository, and plain Python runs on any build."""
    return package.is_direct and not any(file.endswith(_COMPILED) for file in package.files)


def _copy(packages: Iterable[Installed], site: Site, target: Path) -> Path:
    (target / "bin").mkdir(parents=True)
    for package in packages:
        for file in map(Path, package.files):
            source = package.record.parent / file
            copy = target / ("bin/" + file.name if ".." in file.parts or file.anchor else file)
            if source.is_file() and file.suffix != ".pyc":
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy)
    # What `setup.py develop` leaves.
    lists = (folder / "easy-install.pth" for folder in site.folders)
    lines = [x for one in lists if one.is_file() for x in one.read_bytes().splitlines()]
    folders = [line for line in lines if Path(line.decode(errors="replace")).is_absolute()]
    (target / "developed.pth").write_bytes(b"\n".join(folders))
    return target


def _some(names: list[str]) -> str:
    return ", ".join(at_most(names, _MOST_NAMED))
