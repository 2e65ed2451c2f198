"""Time `check FOLDER` beside TorchFix, and watch its memory at ten times the size."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from scan_packages import torchfix_in, unpacked

PACKAGE, TODAY = "transformers==4.12.5", "1.10.2"
ONE_FILE = "transformers/models/bert/modeling_bert.py"
CHECK = [Path(sys.executable).with_name("torchmatrix"), "check", "--from", TODAY]


def timed(command, folder, times):
    """The median of the seconds on the clock, and of those on the CPU."""
    taken = []
    for _ in range(times):
        started, cpu = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            sys.exit(done.stderr)
        taken.append((time.perf_counter() - started, sum(os.times()[2:4]) - cpu))
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def peak_memory(command, folder):
    """Of all its processes together, in MB. What forks share is counted once."""
    process, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_full_info().pss for one in family))
        time.sleep(0.2)
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the downloads there")
    parser.add_argument("--without-torchfix", action="store_true", help="it takes two minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        package = unpacked(PACKAGE, folder)
        timed([*CHECK, "--no-run", ONE_FILE], package, 1)  # it writes Python's bytecode
        ours, cpu = timed([*CHECK, "."], package, 3)
        print(f"{PACKAGE}: {ours:.2f} s ({cpu:.2f} s of CPU)")
        one, cpu = timed([*CHECK, "--no-run", ONE_FILE], package, 5)
        print(f"{ONE_FILE}: {one:.2f} s ({cpu:.2f} s of CPU)")
        for number in range(10):
            shutil.copytree(package, Path(temporary, "tenfold", f"copy{number}"))
        started = time.perf_counter()
        peak = peak_memory([*CHECK, "."], Path(temporary, "tenfold"))
        print(f"ten copies: {time.perf_counter() - started:.0f} s, and at most {peak:.0f} MB")
        if not options.without_torchfix:
            theirs, cpu = timed([torchfix_in(folder), "--select=ALL", "."], package, 1)
            print(f"TorchFix: {theirs:.0f} s ({cpu:.0f} s of CPU), {theirs / ours:.0f} times ours")


if __name__ == "__main__":
    main()
