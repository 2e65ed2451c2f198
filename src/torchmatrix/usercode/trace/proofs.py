"""Ask both builds to run recorded calls on their own. probe/trace/replay.py answers."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from torchmatrix.builds.build import Build
from torchmatrix.masking import masked
from torchmatrix.usercode.trace.divergence import Divergence
from torchmatrix.usercode.trace.events import CallReport, Site
from torchmatrix.usercode.trace.lab import Lab


class Proof(msgspec.Struct):
    """A call that differs when it is run alone."""

    site: Site
    question: str  # effect, gradient, second derivative, second backward or overwrite
    path: str
    shows: tuple[str, str, str, str]  # what differs, in which aspect, and its two values
    script: str | None
    overwriter: Site | None
    remark: str = ""  # on the input at the element that differs
    has_own_values: bool = False

    @property
    def is_about_an_error(self) -> bool:
        return self.shows[1] == "error"


@dataclass
class Replayed:
    """What came of replaying one report."""

    proofs: list[Proof] = field(default_factory=list)
    agrees: bool = False  # a trial did as the program did, and the same on both builds


def replay(
    lab: Lab,
    builds: tuple[Build, Build],
    folder: Path,
    reports: Sequence[Sequence[CallReport]],
    known: Collection[str],
) -> list[Replayed]:
    """Each item of `reports` holds the sightings of one difference. `known` calls differ anyway."""
    questions = [
        {
            **msgspec.to_builtins(same[0]),
            "steps": [report.step for report in same],
            "known": [*known],
        }
        for same in reports
    ]
    answers = [Replayed() for _ in reports]
    (folder / "turn0.json").write_text(json.dumps(questions))
    for turn, build in enumerate([*builds, builds[0]], start=1):
        if not json.loads((folder / f"turn{turn - 1}.json").read_bytes()):
            return answers
        lab.run_module(build, "torchmatrix.probe.trace.replay", str(folder), str(turn))
    for entry in json.loads((folder / "turn3.json").read_bytes()):
        answer = answers[entry["number"]]
        if "site" in entry:
            entry["site"]["process"] = reports[entry["number"]][0].process
            answer.proofs.append(msgspec.convert(entry, Proof))
        else:
            answer.agrees |= entry["agrees"]
    return answers


def proven(divergence: Divergence, proof: Proof | None = None) -> Divergence:
    if proof:
        divergence.reproducer, divergence.is_replayed = proof.script and masked(proof.script), True
        divergence.has_own_values = proof.has_own_values
        divergence.details += [proof.remark] if proof.remark else []
    return divergence
