"""What `run --trace` costs beside `run`, in time, memory and disk.

The script times its own training loop, so that importing torch does not flatter the ratios.
"""

import argparse
import contextlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from timing import Stopwatch, peak_of, within

from torchmatrix.files import cache_folder

# The model, its steps, and the goal for a traced run against a plain one.
WORK = {
    "resnet": ("resnet", 20, 1.5),
    "transformer": ("transformer", 40, 1.5),
    "toy": ("toy", 10_000, 4),
    "long": ("toy", 100_000, 4),
}
REPEATS = 2  # `run` starts with this many runs on each build; any more have their calls recorded


class Run(NamedTuple):
    """What one run of the workload logged."""

    seconds: float
    megabytes: int


def runs_of(model: str, steps: int, options: list[str]) -> tuple[float, list[list[Run]]]:
    """How long the command took, and the runs on each build."""
    script = Path(__file__).resolve().with_name("workload.py")
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "torchmatrix", "run", script, *options]
        command += ["--allow-write", folder]
        seconds = Stopwatch(Path(folder), {}).seconds([*command, "--", model, str(steps), "runs"])
        lines = Path(folder, "runs").read_text().splitlines()
        for version, took, megabytes in map(str.split, lines):
            runs[version].append(Run(float(took), int(megabytes)))
    return seconds, list(runs.values())


def scratch_bytes() -> int:
    with contextlib.suppress(FileNotFoundError):
        files = cache_folder().glob("staging/*/*")
        return sum(path.stat().st_size for path in files)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="2.4,2.16", help="two releases (default: %(default)s)")
    parser.add_argument("work", nargs="*", help=f"of {', '.join(WORK)} (default: all)")
    given = parser.parse_args()
    for name in given.work or WORK:
        model, steps, goal = WORK[name]
        plain_seconds, plain = runs_of(model, steps, ["--torch", given.torch])
        with peak_of(scratch_bytes, every=0.5) as disk:
            seconds, traced = runs_of(model, steps, ["--torch", given.torch, "--trace"])
        floor = min(run.seconds for run in plain[-1])
        ours = min(run.seconds for run in traced[-1][:REPEATS])
        within(f"{model}, {steps} steps", ours, floor, "a plain run", goal)
        recorded = [f"{run.seconds:.1f} s" for runs in traced for run in runs[REPEATS:]]
        memory = [max(run.megabytes for runs in side for run in runs) for side in (traced, plain)]
        print(f"  recorded runs: {', '.join(recorded) or 'none'}")
        print(f"  whole command: {seconds:.0f} s against {plain_seconds:.0f} s")
        print("  peak memory: {} MB against {} MB".format(*memory))
        print(f"  peak disk: {max(disk) / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
