"""Run scripts on builds."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from torchmatrix.builds.build import Offer
from torchmatrix.corpus.firings import Firing, firings_in
from torchmatrix.environments.batches import Code
from torchmatrix.environments.runners import Runners
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.observation import Observation
from torchmatrix.probe.sweep.trial import CRASHES, NOT_MEASURED
from torchmatrix.sweep.answers import Answer
from torchmatrix.sweep.shrinking.script import Script
from torchmatrix.sweep.shrinking.search import Asking, Pair

_Found = TypeVar("_Found")
_RUNNING = """\
from torchmatrix.probe.sweep.scripts import run_script
def program(observe):
    observe("answer", run_script(*{!r}))
"""
_WATCHING = """\
from torchmatrix.probe.check.examples import run_watched
def program(observe):
    run_watched(*{!r})
"""
_WATCHED_AT_ONCE = 400


def answers_on(
    runners: Runners, offers: Sequence[Offer], scripts: Sequence[Script], *, seed: int = 1
) -> list[list[Answer]]:
    return [list(map(answer_in, seen)) for seen in runners.run(offers, programs_of(scripts, seed))]


def programs_of(scripts: Sequence[Script], seed: int = 1) -> list[Code]:
    """Shrinking starts from the seed 0, and a finished script has to seed itself."""
    return [Code(_RUNNING.format((*script, seed)), ()) for script in scripts]


def together(
    runners: Runners, offers: Sequence[Offer], searches: Sequence[Asking[_Found]]
) -> list[_Found]:
    """Run each search to its end on two builds, with one request for the scripts of them all."""
    known: dict[Script, Pair] = {}
    found: dict[int, _Found] = {}
    waiting: dict[int, Sequence[Script] | None] = dict.fromkeys(range(len(searches)))
    while waiting:
        for index, scripts in list(waiting.items()):
            try:
                while scripts is None or all(script in known for script in scripts):
                    search = searches[index]
                    scripts = search.send([known[s] for s in scripts]) if scripts else next(search)
                waiting[index] = scripts
            except StopIteration as end:
                found[index] = end.value
                del waiting[index]
        due = list({s: None for some in waiting.values() for s in some or () if s not in known})
        if due:
            known |= zip(due, map(Pair, *answers_on(runners, offers, due, seed=0)), strict=True)
    return [found[index] for index in range(len(searches))]


def firings_on(
    runners: Runners,
    store: Store,
    offer: Offer,
    scripts: Sequence[str],
    settings: Mapping[str, Any],
) -> dict[str, list[Firing]]:
    """What `check` finds in each script, with these settings of probe/check/starting.py."""
    found: dict[str, list[Firing]] = {script: [] for script in scripts}
    distinct = list(found)
    for start in range(0, len(distinct), _WATCHED_AT_ONCE):
        with store.scratch() as folder:
            part = distinct[start : start + _WATCHED_AT_ONCE]
            by_name = {f"script{number}.py": script for number, script in enumerate(part, start)}
            for name, script in by_name.items():
                (folder / name).write_text(script)
            program = Code(_WATCHING.format((str(folder), list(by_name), dict(settings))), ())
            ((seen,),) = runners.run([offer], [program])
            if seen["outcome"] != "returned":
                raise CannotMeasure(f"{offer.build} could not watch the scripts: {_why(seen)}")
            for firing in firings_in(_journal_in(folder)):
                if firing.own:
                    found[by_name[Path(firing.own.file).name]].append(firing)
    return found


def _journal_in(folder: Path) -> list[Any]:
    files = sorted(folder.glob("*.findings"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def answer_in(seen: Observation) -> Answer:
    if seen["outcome"] == "returned":
        return msgspec.json.decode(seen["events"][0]["values"]["value"], type=Answer)
    return Answer(CRASHES if seen["outcome"] == "crashed" else NOT_MEASURED, _why(seen))


def _why(seen: Observation) -> str:
    return seen["error"]["text"] if "error" in seen else seen["reason"]
