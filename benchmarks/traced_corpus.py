"""Show that tracing alters nothing: run the corpus with and without it, and compare.

Takes the options that select builds, such as `--torch 1.8,latest`, and `-k`.
"""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from unittest import mock

from torchmatrix.builds.selection import select_builds
from torchmatrix.cli.options import CaseOptions
from torchmatrix.cli.records import Options
from torchmatrix.cli.selecting import BuildOptions, EngineOptions
from torchmatrix.corpus.measuring.measurement import Measurement
from torchmatrix.corpus.measuring.probing import Probe
from torchmatrix.display.live import LiveProgress
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.probe_copy import probe_overlay
from torchmatrix.environments.store import Store
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.cases import Case
from torchmatrix.probe.equality import same
from torchmatrix.probe.observation import Observation, is_measured
from torchmatrix.probe.settings import WATCH_VARIABLE
from torchmatrix.usercode.launch.launcher import startup_folder


def run_traced(
    environment: Environment, store: Store, cases: Sequence[Case], timeout: float
) -> tuple[dict[str, Observation], int]:
    """What each case observes under the tracer, and how many processes recorded their calls."""
    traced: dict[str, Observation] = {}
    with store.scratch() as folder, probe_overlay(store) as probe:
        settings = {"packages": [], "folder": str(folder), "scratch": str(folder), "rank": ""}
        trace = {"max_steps": None, "role": "lead", "windows": {}, "record": str(folder)}
        settings_text = json.dumps(settings | {"trace": trace | {"functions": True}})
        with mock.patch.dict(os.environ, {WATCH_VARIABLE: settings_text}):
            runner = Probe(environment, store, "cpu", timeout, overlays=[startup_folder(probe)])
            runner.run(cases, traced.__setitem__)
        return traced, len(list(folder.glob("*.events")))


class Given(Options):
    builds: BuildOptions
    running: EngineOptions
    cases: CaseOptions


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Given.add_to(parser)
    # The tracer's settings travel in this process's own variables.
    given = Given.read(vars(parser.parse_args()) | {"jobs": 1})
    corpus = given.cases.corpus().where(lambda case: not case.library)
    progress = LiveProgress(assume_yes=given.running.yes)
    offers = select_builds(given.builds.request(), progress).offers
    engine = given.running.engine(progress)
    untraced = Measurement(corpus, engine, ["cpu"], given.running.timeout)
    untraced.run(offers)
    cells = {results.build: results.cases for results in untraced.results}
    faults = []

    def work(environment: Environment) -> str:
        plain = {name: cell for name, cell in cells[environment.build].items() if is_measured(cell)}
        cases = [corpus.cases[name] for name in plain]
        traced, events = run_traced(environment, engine.store, cases, given.running.timeout)
        if not events:
            raise CannotMeasure("the tracer recorded nothing")
        altered = [name for name in plain if not same(plain[name], traced[name])]
        faults.extend(f"{environment.build.version} {name}: {traced[name]}" for name in altered)
        return f"{len(cases)} cases, {events} runs recorded, {len(altered)} altered"

    engine.run(offers, work, lambda build, reason: faults.append(f"{build}: {reason}"))
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
