"""What `run --trace` costs beside `run`, in time, memory and disk.

The script times its own training loop, so that importing torch does not flatter the ratios.
With `--whole`, the command is timed against one plain run on each build, one after the other.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from timing import Stopwatch, peak_of, within

from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.install import Installer
from torchmatrix.environments.store import Store
from torchmatrix.files import cache_folder
from torchmatrix.progress import Progress

# The model, its steps, and the goal for a traced run against a plain one.
WORK = {
    "resnet": ("resnet", 20, 1.5),
    "transformer": ("transformer", 40, 1.5),
    "toy": ("toy", 10_000, 4),
    "long": ("toy", 100_000, 4),
}
WORKLOAD = Path(__file__).resolve().with_name("workload.py")
# Its `clamp` differs between the default releases, so the trace replays it and finds its cause.
SHORT_SCRIPT = """\
import torch

gate = torch.nn.Parameter(torch.zeros(1))
optimizer = torch.optim.SGD([gate], lr=0.1)
for _ in range(5):
    optimizer.zero_grad()
    loss = (gate.clamp(0.0, 1.0) - 1).pow(2).sum()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""
GOAL_FOR_THE_WHOLE = 3
REPEATS = 2  # `run` starts with this many runs on each build; any more have their calls recorded


class Run(NamedTuple):
    """What one run of the workload logged."""

    seconds: float
    megabytes: int


def runs_of(model: str, steps: int, options: list[str]) -> tuple[float, list[list[Run]]]:
    """How long the command took, and the runs on each build."""
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "torchmatrix", "run", WORKLOAD, *options]
        command += ["--allow-write", folder]
        seconds = Stopwatch(Path(folder), {}).seconds([*command, "--", model, str(steps), "runs"])
        lines = Path(folder, "runs").read_text().splitlines()
        for version, took, megabytes in map(str.split, lines):
            runs[version].append(Run(float(took), int(megabytes)))
    return seconds, list(runs.values())


def pythons_of(releases: str, stack: contextlib.ExitStack) -> list[Path]:
    offers = select_builds(Request(torch=releases, sources=configured_sources()), Progress()).offers
    installer = Installer(Store(), Progress())
    return [stack.enter_context(installer.environment(offer)).python for offer in offers]


def time_whole_commands(releases: str) -> None:
    with contextlib.ExitStack() as stack:
        pythons = pythons_of(releases, stack)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "short.py").write_text(SHORT_SCRIPT)
        watch, tracing = Stopwatch(folder, {}), [sys.executable, "-m", "torchmatrix", "run"]
        tracing += ["--trace", "--torch", releases]
        watch.seconds([*tracing, "short.py"])  # the first time, bytecode is compiled
        for name, script, arguments in [
            ("a short script", "short.py", []),
            ("transformer, 40 steps", str(WORKLOAD), ["transformer", "40", os.devnull]),
        ]:
            plain = sum(watch.median([python, script, *arguments], 2) for python in pythons)
            whole = watch.seconds([*tracing, script, "--", *arguments])
            within(name, whole, plain, "a plain run on each build", GOAL_FOR_THE_WHOLE)


def scratch_bytes() -> int:
    with contextlib.suppress(FileNotFoundError):
        files = cache_folder().glob("staging/*/*")
        return sum(path.stat().st_size for path in files)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="2.4,2.16", help="two releases (default: %(default)s)")
    parser.add_argument("work", nargs="*", help=f"of {', '.join(WORK)} (default: all)")
    parser.add_argument("--whole", action="store_true", help="time only two whole commands")
    given = parser.parse_args()
    if given.whole:
        time_whole_commands(given.torch)
        return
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
