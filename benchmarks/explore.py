"""How many programs one core gets through on a warm build: python benchmarks/explore.py [SPEC]

It counts CPU time, so that a busy machine does not slow it: that of the build's processes, and the
host's for generating, rendering and comparing. It fails below 200 a second.
"""

import contextlib
import sys
import time

import psutil

from torchmatrix.builds.build import Offer
from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.runners import Runners
from torchmatrix.environments.store import Store
from torchmatrix.explore.generator import generate
from torchmatrix.explore.program import code_of
from torchmatrix.explore.symptoms import symptom_of
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.progress import Progress

PROGRAMS = 2000
LEAST_PER_SECOND = 200


def cpu_seconds() -> float:
    runners = psutil.Process().children()
    return time.process_time() + sum(sum(runner.cpu_times()[:4]) for runner in runners)


def measure(offer: Offer, engine: Engine) -> float:
    with contextlib.closing(Runners(engine, DEFAULT_TIMEOUT)) as runners:
        runners.run([offer], [code_of(generate(1, 0))])
        started = cpu_seconds()
        (seen,) = runners.run([offer], [code_of(generate(0, index)) for index in range(PROGRAMS)])
        list(map(symptom_of, seen, seen))
        seconds = cpu_seconds() - started
    ran = sum(observation["outcome"] != "unavailable" for observation in seen)
    completed = sum(observation["outcome"] == "returned" for observation in seen)
    print(
        f"{offer.build}: {ran / seconds:.0f} programs a CPU second; "
        f"{ran} of {PROGRAMS} have their APIs, and {completed} run to their end"
    )
    return ran / seconds


def main(spec: str = "1.8,latest") -> int:
    engine = Engine(Store(), Progress())
    offers = select_builds(Request(torch=spec, sources=configured_sources()), Progress()).offers
    slowest = min(measure(offer, engine) for offer in offers)
    return 0 if slowest >= LEAST_PER_SECOND else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
