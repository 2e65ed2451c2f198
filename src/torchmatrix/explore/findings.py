"""Repeat suspects as cases, in fresh processes on every build, and say where each one changes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchmatrix.builds.build import Offer
from torchmatrix.builds.selection import Selection
from torchmatrix.changes.controls import find_controls, measure_controls
from torchmatrix.corpus.causes import CaseChange
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.history import CaseHistory
from torchmatrix.corpus.measuring.measurement import Measurement
from torchmatrix.environments.batches import Code
from torchmatrix.environments.engine import Engine
from torchmatrix.explore.api_names import COMMON
from torchmatrix.explore.edits import complexity
from torchmatrix.explore.hunting import Suspect
from torchmatrix.explore.known import cause_of
from torchmatrix.explore.program import as_case, code_of
from torchmatrix.explore.symptoms import Symptom, symptom_of
from torchmatrix.files import short_hash
from torchmatrix.probe.cases import Case, read_cases
from torchmatrix.results.folder import published_releases


@dataclass(eq=False)
class Finding:
    """One change that a shrunk program showed again in fresh processes."""

    suspect: Suspect
    change: CaseChange
    symptom: Symptom
    known: CaseChange | None = None  # the change in the corpus that explains it
    variants: list["Finding"] = field(default_factory=list)

    @property
    def code(self) -> Code:
        return code_of(self.suspect.program)

    @property
    def name(self) -> str:
        return name_of(self.code)

    @property
    def sightings(self) -> int:
        return sum(finding.suspect.sightings for finding in [self, *self.variants])


def name_of(code: Code) -> str:
    return f"explored_{short_hash(*code)[:8]}"


def measure_suspects(
    suspects: Sequence[Suspect], folder: Path, selection: Selection, engine: Engine, timeout: float
) -> Findings:
    """Measure them as the corpus is: twice on each build, each time in a process of its own."""
    known = published_releases() | selection.listed_releases
    cases: dict[str, Case] = {}
    for code in dict.fromkeys(code_of(suspect.program) for suspect in suspects):
        path = folder / f"test_{name_of(code)}.py"
        path.write_text(as_case(code, name_of(code), "Generated"), encoding="utf-8")
        cases |= {case.id: case for case in read_cases(path)}
    measurement = Measurement(Corpus(cases, {}, {}), engine, ["cpu"], timeout)
    measurement.run(selection.offers)
    findings = Findings(measurement.corpus, measurement.results, known)
    controls = find_controls(findings.all_changes(), selection)
    measure_controls(controls, measurement.run, engine.progress)
    return Findings(measurement.corpus, measurement.results, known)


def findings_of(suspect: Suspect, offers: Sequence[Offer], measured: Findings) -> list[Finding]:
    """A finding for each change of a suspect. There is none if it did not repeat."""
    (case,) = measured.corpus.find(name_of(code_of(suspect.program)))
    results = {found.build: found for found in measured.results}
    # One chain, even across sources: a nightly need not come from where the releases do.
    chain = dataclasses.replace(
        measured.series[0],
        members=[results[offer.build] for offer in offers],
        twins=[control for series in measured.series for control in series.controls],
    )
    history = CaseHistory(case, chain, measured.releases, measured.corpus)
    return [
        Finding(suspect, change, symptom)
        for change in history.changes
        if change.by_torch
        and (symptom := symptom_of(history.cell(change.before), history.cell(change.after)))
    ]


def group(findings: Sequence[Finding]) -> list[Finding]:
    """The simplest of each cause, with the others as its variants. New ones first, worst first."""
    leads: list[Finding] = []
    for finding in sorted(
        findings, key=lambda f: (len(f.suspect.words), complexity(f.suspect.program), f.name)
    ):
        if lead := next((lead for lead in leads if _one_cause(lead, finding)), None):
            lead.variants.append(finding)
        else:
            leads.append(finding)
    return sorted(
        leads,
        key=lambda f: (bool(f.known), f.change.kind.rank, f.change.after.build.release, f.name),
    )


def _one_cause(lead: Finding, other: Finding) -> bool:
    """Whether two findings share a cause. A new one never joins a known one, to go unseen."""
    if (lead.change.before, lead.change.after) != (other.change.before, other.change.after):
        return False
    if lead.known and other.known:
        return cause_of(lead.known) == cause_of(other.known)
    if lead.known or other.known or lead.symptom.nature != other.symptom.nature:
        return False
    ours, theirs = lead.suspect.words - {"backward"}, other.suspect.words
    shared = ours & theirs - COMMON
    if lead.symptom.is_failure:
        return lead.symptom == other.symptom and bool(ours <= theirs or shared)
    # Hooks see the effects of many causes, so sharing one says nothing.
    return ours <= theirs or any(not word.endswith("hook") for word in shared)
