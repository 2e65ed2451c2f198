"""What `upgrade` costs with warm builds and one round of edits, against a plain run on each."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from timing import Stopwatch, cpu_of_children, within
from trace_speed import WORKLOAD, pythons_of

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "old_project"
GOAL = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="1.13,2.16", help="two releases (default: %(default)s)")
    parser.add_argument("--short", action="store_true", help="only the example project")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        old, new = pythons_of(given.torch, stack)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for source in [*EXAMPLE.glob("*.py"), WORKLOAD]:
            shutil.copy(source, folder)
        # The original cannot run on the new build, so the plain runs are those of the result.
        with (folder / WORKLOAD.name).open("a") as workload:
            workload.write("\n\n@torch.jit.script\ndef double(x):\n    return 2 * x\n")
        watch = Stopwatch(folder, {}, cpu_of_children if given.cpu else time.perf_counter)
        upgrade = [sys.executable, "-m", "torchmatrix", "upgrade", "--python", old, "--python", new]
        for name, script, arguments in [
            ("examples/old_project", "train.py", []),
            ("transformer, 40 steps", WORKLOAD.name, ["transformer", "40", os.devnull]),
        ][: 1 if given.short else None]:
            whole = watch.seconds([*upgrade, "--apply", script, "--", *arguments])
            plain = sum(watch.median([python, script, *arguments], 2) for python in (old, new))
            within(name, whole, plain, "a plain run on each build", GOAL)


if __name__ == "__main__":
    main()
