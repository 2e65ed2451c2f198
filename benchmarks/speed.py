"""Time torchmatrix beside its baselines. docs/contributing/benchmarks.md describes the parts."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from timing import Stopwatch, cpu_of_children, faster, host_memory, in_turns, peak_of, under, within
from usual_ways import PlainPytest, UsualWays, cases_for

from torchmatrix.builds.build import Offer
from torchmatrix.builds.interpreters import python_in
from torchmatrix.builds.selection import Request, configured_sources, select_builds
from torchmatrix.environments.install import Installer
from torchmatrix.environments.overlays import probe_overlays
from torchmatrix.environments.store import Store
from torchmatrix.progress import Progress
from torchmatrix.text import GB

ROOT = Path(__file__).parents[1]
TORCHMATRIX = [sys.executable, "-m", "torchmatrix"]
MATRIX = [*TORCHMATRIX, "matrix", "--yes"]
FOUR = "1.8,1.13,2.7,latest"
THREE_AREAS = [ROOT / "cases" / area for area in ("hooks", "grad_reinit", "retain_graph")]
CORES = os.cpu_count() or 1
COMMANDS = [["diff", "1.13", "2.4"], ["search", "a second time"], ["show", "what-zero-grad-leaves"]]


def stopwatch(folder: Path) -> Stopwatch:
    """With a cache of its own, which starts empty."""
    return Stopwatch(folder, {"TORCHMATRIX_CACHE": str(folder / "cache")})


def commands(folder: Path, _: Sequence[Path]) -> None:
    watch = stopwatch(folder)
    nothing = partial(watch.seconds, [sys.executable, "-c", "pass"])
    for command in [*COMMANDS, ["--help"]]:
        ours, floor = in_turns(partial(watch.seconds, [*TORCHMATRIX, *command]), nothing, 21)
        within(f"`{command[0]}`", ours, floor, "`python -c pass`", 25)


def report(folder: Path, _: Sequence[Path]) -> None:
    """Each into a new folder, since a report that is up to date is not written again."""
    watch = stopwatch(folder)
    commands = ([*TORCHMATRIX, "report", "--out", str(folder / str(run))] for run in range(4))
    first, *later = map(watch.seconds, commands)
    under("`report`, with an empty cache", first, "s", 2)
    under("`report`", min(later), "s", 2)


def four_builds() -> list[Offer]:
    return select_builds(Request(torch=FOUR, sources=configured_sources()), Progress()).offers


def matrix_on(areas: Sequence[Path]) -> list[str]:
    return [*MATRIX, *(f"--cases={area}" for area in areas)]


def against_pip(folder: Path, areas: Sequence[Path]) -> None:
    usual, watch = UsualWays(four_builds(), areas, folder), stopwatch(folder)
    command = [*matrix_on(areas), "--torch", FOUR]
    faster("Cold, four builds", watch.seconds(command), usual.nox("with_pip"), "(a)", 3)
    faster("Nothing changed, four builds", watch.median(command), usual.nox("with_pip"), "(a)", 20)


def against_uv(folder: Path, areas: Sequence[Path]) -> None:
    offers = four_builds()
    usual, watch = UsualWays(offers, areas, folder), stopwatch(folder)
    unpacking = usual.download_and_unpack()
    cold = watch.seconds([*matrix_on(areas), "--torch", FOUR])
    within("Cold, four builds", cold, unpacking, "downloading and unpacking", 1.3)
    installing = usual.nox("with_uv")
    per_case = sum(usual.plain_pytest(offer).process_per_case(CORES) for offer in offers)
    faster("Cold, four builds", cold, installing + per_case, "(b)", 1)
    _one_edited_case(watch, offers[-1].build.version)


def warm(folder: Path, areas: Sequence[Path], *, in_cpu_time: bool = False) -> None:
    """On the latest release in your own cache, so it needs no more disk."""
    offer, store, cores = four_builds()[-1], Store(), 1 if in_cpu_time else CORES
    watch = Stopwatch(folder, {}, cpu_of_children if in_cpu_time else time.perf_counter)
    command = [*matrix_on(areas), "--torch", offer.build.version, "--fresh", f"--jobs={cores}"]

    def corpus() -> float:
        shutil.rmtree(folder / "torchmatrix-report", ignore_errors=True)  # to time writing it too
        return watch.seconds(command)

    with (
        Installer(store, Progress()).environment(offer) as environment,
        probe_overlays(environment, store) as overlays,
    ):
        plain = PlainPytest(environment.python, overlays, cases_for(offer, areas), watch)
        per_case = plain.process_per_case(cores)
        ours, single = in_turns(corpus, plain.single_process, 3)
    work = f"{len(plain.cases)} cases on a warm build{', in CPU time' if in_cpu_time else ''}"
    faster(work, ours, per_case, "(b)", 60)
    within(work, ours, single, "one process", 1.5)


def _one_edited_case(watch: Stopwatch, version: str) -> None:
    path = shutil.copytree(ROOT / "cases", watch.folder / "cases") / "grad_reinit/test_zero_grad.py"
    command = [*MATRIX, "--torch", version, "--cases", "cases", "-k", "what-zero-grad-leaves"]
    watch.seconds(command)
    (prefix,) = watch.folder.glob(f"cache/*/entries/torch-{version}-*")

    def edited() -> float:
        path.write_text(path.read_text().replace('observe("', 'observe("edited ', 1))
        return watch.seconds(command)

    importing = [python_in(prefix), "-c", "import torch"]
    ours, floor = in_turns(edited, lambda: watch.seconds(importing), 9)
    within("One edited case", ours, floor, "`import torch`", 2)


def every_minor(folder: Path, _: Sequence[Path]) -> None:
    """The README's command, with nothing installed and nothing cached."""
    watch = stopwatch(folder)
    nox = [sys.executable, "-m", "nox", "-f", ROOT / "noxfile.py", "--envdir", folder / "nox"]
    before = shutil.disk_usage(folder).used
    with (
        peak_of(host_memory, every=0.2) as memory,
        # Not `du`, which takes seconds and counts twice what moves meanwhile.
        peak_of(lambda: shutil.disk_usage(folder).used - before, every=0.1) as sizes,
    ):
        seconds = watch.seconds([*nox, "-s", "matrix", "--", "--disk-budget", "12GB"])
    print(f"| Cold, every minor | {seconds / 60:.0f} minutes | | |")
    under("Host memory, every minor", max(memory) / 10**6, "MB", 300)
    under("Peak disk, every minor", max(sizes) / GB, "GB", 12)
    four = watch.median([*MATRIX, "--torch", FOUR])
    within("Nothing changed, every minor", watch.median(MATRIX), four, "four builds", 2)


PARTS = {
    "report": report,
    "commands": commands,
    "pip": against_pip,
    "uv": against_uv,
    "warm": warm,
    "warm-cpu": partial(warm, in_cpu_time=True),
    "every-minor": every_minor,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s benchmark --", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep what the commands print")
    parser.add_argument("--whole-corpus", action="store_true", help="and not three of its areas")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{min(unknown)} is not a part; give {', '.join(PARTS)}")
    print("| Work | Measured | Goal | |\n|---|---|---|---|", flush=True)
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            if options.logs:
                options.logs.mkdir(parents=True, exist_ok=True)
                Path(folder, "log.txt").symlink_to(options.logs.resolve() / f"{name}.txt")
            PARTS[name](Path(folder), [] if options.whole_corpus else THREE_AREAS)


if __name__ == "__main__":
    main()
