"""Uses of torch that fail or warn on a target, as the table of APIs shows. They need no trigger."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import Version

from torchmatrix.builds.build import Build, this_platform
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.corpus.apis.differences import SET, watch_list
from torchmatrix.corpus.apis.faults import Fault, fault_of
from torchmatrix.corpus.apis.signatures import Use
from torchmatrix.corpus.apis.spelling import finding_id, public_name
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.corpus.firings import Firing
from torchmatrix.probe.check.marks import USES
from torchmatrix.results.format import Results
from torchmatrix.usercode.check.findings import Finding, finding_at, unguarded
from torchmatrix.usercode.check.route import Route
from torchmatrix.usercode.check.targets import Targets

_MOST_FOLDERS, _MOST_FILES = 200, 500


def api_settings(route: Route, program: Path | None) -> dict[str, Any] | None:
    """For probe/check/uses.py, unless nothing is to be compared."""
    if not (path := watch_list(api_table(), route.start, route.targets)):
        return None
    watched, words = json.loads(path.read_bytes()).keys(), set()
    for file in itertools.islice(_files_beside(program), _MOST_FILES):
        with contextlib.suppress(OSError):
            words |= watched & set(re.findall(r"\w+", file.read_text("latin-1")))
    return {"file": str(path), "words": sorted(words)} if watched else None


def _files_beside(program: Path | None) -> Iterator[Path]:
    """The probe finds the words of code that imports torch. These may use it and not import it."""
    yield from [program] if program else []
    walk = os.walk(program.parent if program else Path.cwd())
    for folder, folders, names in itertools.islice(walk, _MOST_FOLDERS):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(filter(str.isidentifier, folders))
        files = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(Path.is_file, files)


def api_findings(firings: Sequence[Firing], route: Route, targets: Targets) -> list[Finding]:
    """`torch.func.grad` speaks for the `torch.func` that was read on the way to it."""
    uses = (firing for firing in firings if firing.cause == USES)
    findings = [finding for firing in uses for finding in _of_use(firing, route, targets)]
    passed = {
        (finding.at, finding.case[: dot.start()], finding.kind)
        for finding in findings
        for dot in re.finditer(r"\.", finding.case)
    }
    return [one for one in findings if (one.at, one.case, one.kind) not in passed]


def _of_use(firing: Firing, route: Route, targets: Targets) -> Iterator[Finding]:
    how, name, positional, keywords = json.loads(firing.what)
    table, use = api_table(), None if positional is None else Use(positional, keywords)
    owner, _, member = name.partition("().")
    if member or how == "constructor":
        owner = public_name(table, owner, [route.start, *route.targets])
        name = f"{owner}{'' if use else '()'}.{member}" if member else owner
    faults = {
        target: fault
        for target in route.nearest_first
        if (fault := fault_of(table, name, use, route.start, target, is_set=how == SET))
        # Whether a class or a function is gone shows where its name is read.
        and (fault.kind is not Kind.REMOVED or (fault.name == name if member else not use))
    }
    if faults:
        shown = finding_id(table, name, route.start)
        call = f"read {shown}" if member and not use else shown if use else firing.call
        yield finding_of_fault(
            msgspec.structs.replace(firing, cause=shown, call=call), faults, targets
        )


def finding_of_fault(firing: Firing, faults: Mapping[str, Fault], targets: Targets) -> Finding:
    """`faults` are by target, the nearest first. The firing's `cause` is the finding's id."""
    guards = {end: targets.guard_of_fault(firing, end, fault) for end, fault in faults.items()}
    reached, guard = unguarded(guards)
    fault = faults[reached[0]]
    sides = fault.before or fault.after, fault.after
    before, after = map(_side, sides)
    finding = finding_at(
        msgspec.structs.replace(firing, what=f"it {fault.what} {reached[0]}"),
        fault.kind,
        (before, after),
        known_releases(()).boundary(*sorted(sides, key=Version)) if fault.before else fault.after,
        reached,
    )
    return replace(finding, guard=guard, advice=[fault.advice])


def _side(release: str) -> Results:
    """A change lies between two builds, of which only the release matters here."""
    return Results(build=Build(release, "any", "pypi", "3", this_platform()), device="cpu")
