"""Ask both builds to run recorded calls on their own. probe/trace/replay.py answers."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from torchmatrix.builds.build import Build
from torchmatrix.errors import CannotMeasure
from torchmatrix.masking import masked
from torchmatrix.usercode.trace.divergence import Divergence
from torchmatrix.usercode.trace.events import CallReport, Site
from torchmatrix.usercode.trace.lab import Lab, beside

_REPLAY = "torchmatrix.probe.trace.replay"


class Proof(msgspec.Struct):
    """A call that differs when it is run alone."""

    site: Site
    shows: tuple[str, str, str, str]  # what differs, in which aspect, and its two values
    script: str | None
    question: str = "effect"  # or gradient, second derivative, second backward or overwrite
    path: str = ""
    overwriter: Site | None = None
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
    return _ask(lab, builds, folder, questions)


def prove_hooks(
    lab: Lab, builds: tuple[Build, Build], folder: Path, divergences: Sequence[Divergence]
) -> None:
    """Give each hook that differs a reproducer, if the calls around it show that on their own."""
    hooks = [(one, one.hooks) for one in divergences if one.hooks and not one.is_suspect]
    questions = [
        {
            **asked._asdict(),
            "site": msgspec.to_builtins(one.site),
            "step": one.site.step,
            "process": one.site.process,
        }
        for one, asked in hooks
    ]
    for (divergence, _), answer in zip(hooks, _ask(lab, builds, folder, questions), strict=True):
        proven(divergence, *answer.proofs)


def _ask(
    lab: Lab, builds: tuple[Build, Build], folder: Path, questions: Sequence[dict[str, Any]]
) -> list[Replayed]:
    answers = [Replayed() for _ in questions]
    for earlier in folder.glob("turn*"):
        earlier.unlink()
    (folder / "turn0.json").write_text(json.dumps(questions))
    take_turns = _side_by_side if lab.is_shared else _one_by_one
    for entry in take_turns(lab, builds, folder) if questions else ():
        answer = answers[entry["number"]]
        if "site" in entry:
            entry["site"]["process"] = questions[entry["number"]]["process"]
            answer.proofs.append(msgspec.convert(entry, Proof))
        else:
            answer.agrees |= entry["agrees"]
    return answers


def _one_by_one(lab: Lab, builds: tuple[Build, Build], folder: Path) -> list[Any]:
    for turn, build in enumerate([*builds, builds[0]], start=1):
        lab.run_module(build, _REPLAY, str(folder), str(turn))
        if not (answers := _answers(folder, turn)):
            break
    return answers


def _side_by_side(lab: Lab, builds: tuple[Build, Build], folder: Path) -> list[Any]:
    """Importing torch takes longer than the turns do, so each build does that once, and at once."""

    def take(build: Build, *turns: int) -> CannotMeasure | None:
        try:
            lab.run_module(build, _REPLAY, str(folder), *map(str, turns))
        except CannotMeasure as error:
            empty = folder / f"turn{turns[0]}.empty"
            empty.write_text("[]")
            empty.replace(empty.with_suffix(".json"))  # or the other build would wait for ever
            return error
        return None

    with beside(lambda: take(builds[1], 2), starts_now=True) as newer:
        error = take(builds[0], 1, 3) or newer()
    if error:
        raise error
    return _answers(folder, 3)


def _answers(folder: Path, turn: int) -> list[Any]:
    return list(json.loads((folder / f"turn{turn}.json").read_bytes()))


def proven(divergence: Divergence, proof: Proof | None = None) -> Divergence:
    if proof:
        divergence.reproducer, divergence.is_replayed = proof.script and masked(proof.script), True
        divergence.has_own_values = proof.has_own_values
        divergence.details += [proof.remark] if proof.remark else []
    return divergence
