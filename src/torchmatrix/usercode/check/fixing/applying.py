"""What `check` does about its findings: mark them, and show or write their edits."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from torchmatrix.changes.coverage import Omission
from torchmatrix.source.editing.documents import Document
from torchmatrix.source.editing.files import FileChange
from torchmatrix.source.spots import Spot
from torchmatrix.source.text import path_and_cell
from torchmatrix.text import count
from torchmatrix.usercode.check.findings import CheckFindings, Finding
from torchmatrix.usercode.check.fixing.candidates import Candidate, Fix, Fixer, without_results
from torchmatrix.usercode.check.fixing.patches import COLLIDES, Patch, patch_of
from torchmatrix.usercode.check.offers import Offer


@dataclass
class Fixing:
    """The edits for the findings of one check."""

    findings: CheckFindings
    began: float  # when the check did
    unsafe: bool = False
    explains: bool = False  # why a finding has no edit

    def __post_init__(self) -> None:
        fixer = Fixer(self.findings.route, self.began)
        by_file = sorted((one for listed in self._lists for one in listed), key=lambda one: one.at)
        fixes = {finding: fixer.fix_for(finding) for finding in by_file}
        self._fixes: dict[Finding, Fix] = {}
        for listed in self._lists:
            listed[:] = [self._with_offer(finding, fixes[finding]) for finding in listed]
        if (way_out := without_results(self.findings.route)) in {f.reason for f in fixes.values()}:
            self.findings.notes.append(way_out)

    def hint(self) -> None:
        """Say how many of the findings can be fixed."""
        offers = [fix.candidates[0].is_safe for fix in self._fixes.values() if fix.candidates]
        safe, unsafe = offers.count(True), offers.count(False)
        texts = [f"[*] --fix edits {count(safe, 'finding')}."] if safe else []
        texts += [f"[*?] --fix --unsafe-fixes edits {count(unsafe, 'finding')}."] if unsafe else []
        if texts:
            self.findings.notes.append(" ".join([*texts, "--diff shows the edits."]))

    def show(self) -> bytes:
        """The edits as a patch."""
        chosen = self._chosen()
        patch = patch_of(chosen.values())
        dealt_with = [one for one in chosen if chosen[one] not in patch.colliding]
        diff = patch.diff()
        self.findings.more["patch"] = diff.decode(errors="surrogateescape")
        self._sum_up("Would fix", dealt_with, len(patch.files))
        return diff

    def write(self) -> None:
        """What is fixed leaves the findings, and the rest move with their lines."""
        chosen = self._chosen()
        patch = patch_of(chosen.values())
        refused = patch.write()
        fixed = []
        for listed in self._lists:
            left = []
            for finding in listed:
                if (candidate := chosen.get(finding)) is None:
                    left.append(finding)
                elif reason := _obstacle(candidate, patch, refused):
                    left.append(replace(finding, offer=Offer(reason=reason, is_asked_for=True)))
                else:
                    fixed.append(finding)
            listed[:] = left
        written = [change for change in patch.files if change.path not in refused]
        for listed in (*self._lists, self.findings.accepted, self.findings.silenced):
            listed[:] = _moved(listed, written)
        holes = (Omission(f"the edits of {path.name}", why) for path, why in refused.items())
        self.findings.coverage.holes += [replace(one, is_unmeasured=True) for one in holes]
        self.findings.more["fixed"] = [
            {"at": one.at, "cause": one.case, "edit": chosen[one].text} for one in fixed
        ]
        self._sum_up("Fixed", fixed, len(written))

    @property
    def _lists(self) -> tuple[list[Finding], ...]:
        return self.findings.found, self.findings.behind

    def _with_offer(self, finding: Finding, fix: Fix) -> Finding:
        best = fix.best(unsafe=True)
        offer = Offer(best.text, best.risk, best.price) if best else Offer(reason=fix.reason)
        finding = replace(finding, offer=replace(offer, is_asked_for=self.explains))
        self._fixes[finding] = fix
        return finding

    def _chosen(self) -> dict[Finding, Candidate]:
        best = {finding: fix.best(unsafe=self.unsafe) for finding, fix in self._fixes.items()}
        return {finding: candidate for finding, candidate in best.items() if candidate}

    def _sum_up(self, verb: str, findings: list[Finding], files: int) -> None:
        text = f"{verb} {count(len(findings), 'finding')} in {count(files, 'file')}."
        held = [
            fix for fix in self._fixes.values() if fix.candidates and not fix.best(unsafe=False)
        ]
        more = f" --unsafe-fixes edits {len(held)} more." if held and not self.unsafe else ""
        self.findings.notes.append((text if findings else "No finding has an edit to make.") + more)


def _obstacle(candidate: Candidate, patch: Patch, refused: dict[Path, str]) -> str | None:
    return COLLIDES if candidate in patch.colliding else refused.get(candidate.document.path)


def _moved(findings: Iterable[Finding], written: Iterable[FileChange]) -> list[Finding]:
    changes = {change.path: change for change in written}
    lines: dict[Path, list[dict[int, tuple[int, bool]]]] = {}
    moved = []
    for finding in findings:
        path, cell = path_and_cell(own.file) if (own := finding.firing.own) else (Path(), 0)
        if own and (change := changes.get(path.resolve())):
            if change.path not in lines:
                sides = (Document(change.path, one).parts for one in (change.old, change.new))
                pairs = zip(*sides, strict=True)
                lines[change.path] = [_line_map(old.text, new.text) for old, new in pairs]
            if place := lines[change.path][max(cell - 1, 0)].get(own.line):
                finding = _at_line(finding, own, *place)
        moved.append(finding)
    return moved


def _line_map(old: str, new: str) -> dict[int, tuple[int, bool]]:
    """Where each line is now, and whether it is as it was."""
    sides = old.encode().splitlines(), new.encode().splitlines()
    places = {}
    for tag, start, end, first, last in difflib.SequenceMatcher(None, *sides).get_opcodes():
        for line in range(start, end):
            places[line + 1] = max(min(first + line - start + 1, last), 1), tag == "equal"
    return places


def _at_line(finding: Finding, own: Spot, line: int, is_intact: bool) -> Finding:
    shift, span = line - own.line, finding.known_span
    spot = Spot(own.file, line)
    if is_intact and own.end_line:
        spot = own._replace(line=line, end_line=own.end_line + shift)
    if span:
        span = span._replace(line=span.line + shift, end_line=span.end_line + shift)
    at = f"{finding.at.rpartition(':')[0]}:{line}"
    callers = tuple(spot if one == own else one for one in finding.firing.callers)
    return replace(
        finding,
        firing=msgspec.structs.replace(finding.firing, at=at, own=spot, callers=callers),
        sentence=finding.sentence.replace(finding.at, at, 1),
        known_span=span if is_intact else None,
    )
