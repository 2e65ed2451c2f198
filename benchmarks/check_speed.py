"""What `check` costs beside a plain run of the same script.

It counts the CPU time of all processes, so that a busy machine does not slow it. That includes the
reading of the results, which on a second core does not delay the script.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from timing import Stopwatch, in_turns

from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.install import Installer
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress

WORKLOAD = Path(__file__).resolve().with_name("workload.py")
# The model, its steps, and the most that `check` may cost against a plain run.
WORK = [("resnet", 40, 1.1), ("transformer", 80, 1.1), ("toy", 5000, 1.5), ("toy", 50_000, 1.5)]


class Bench:
    """Runs the workload on one interpreter, plainly or under `check`."""

    def __init__(self, python: Path, options: list[str], folder: Path) -> None:
        self._plain = [python, WORKLOAD]
        self._check = [sys.executable, "-m", "torchmatrix", "check", WORKLOAD, *options]
        self._check += ["--python", python, "--allow-write", folder, "--"]
        self._stopwatch = Stopwatch(folder, {"OMP_NUM_THREADS": "1"})

    def seconds(self, model: str, steps: int, times: int) -> list[float]:
        """Under `check`, and plainly."""
        return in_turns(
            lambda: self._cpu_seconds(self._check, model, steps),
            lambda: self._cpu_seconds(self._plain, model, steps),
            times,
        )

    def megabytes(self, model: str, steps: int) -> int:
        """The script's peak memory under `check`."""
        self._cpu_seconds(self._check, model, steps)
        return int((self._stopwatch.folder / "runs").read_text().split()[-1])

    def _cpu_seconds(self, command: list[str | Path], model: str, steps: int) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        self._stopwatch.seconds([*command, model, str(steps), "runs"])
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `check`.")
    parser.add_argument("--torch", default="1.13", help="the release to run on (default: 1.13)")
    parser.add_argument("--times", type=int, default=3, help="take the median of so many runs")
    given, options = parser.parse_known_args()
    request = Request(torch=given.torch, sources=configured_sources())
    (offer,) = select_builds(request, Progress()).offers
    with (
        Installer(Store(), Progress()).environment(offer) as environment,
        tempfile.TemporaryDirectory() as folder,
    ):
        bench = Bench(environment.python, options, Path(folder))
        bench.seconds("toy", 1, 1)  # this writes the bytecode
        ours, plain = bench.seconds("toy", 1, given.times)
        print(f"One step: {ours:.2f} s against {plain:.2f} s, so {ours - plain:.2f} s to start")
        for model, steps, goal in WORK:
            ours, plain = bench.seconds(model, steps, given.times)
            verdict = f"{ours / plain:.2f} times, {'met' if ours <= goal * plain else 'missed'}"
            print(f"{model}, {steps} steps: {ours:.1f} s against {plain:.1f} s ({verdict})")
        for steps in (2000, 20_000):
            print(f"Peak memory in {steps} steps of toy: {bench.megabytes('toy', steps)} MB")


if __name__ == "__main__":
    main()
