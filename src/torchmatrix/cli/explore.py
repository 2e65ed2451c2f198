import dataclasses
import math
from pathlib import Path

from torchmatrix.builds.selection import Request, select_builds
from torchmatrix.builds.spec import OLDEST_BY_DEFAULT
from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.options import folder_to_write, positive_integer, positive_number, print_lines
from torchmatrix.cli.records import Options, flag, option, repeated
from torchmatrix.cli.selecting import BuildOptions, EngineOptions, listed
from torchmatrix.display.data import to_json
from torchmatrix.display.live import LiveProgress
from torchmatrix.display.output_folder import check_output, write_output
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.explore.exploration import Exploration
from torchmatrix.explore.text import FINDINGS_FILE, explored_data, explored_files, explored_lines
from torchmatrix.results.folder import NOT_REPEATABLE, folder_to_publish_in
from torchmatrix.sweep.publishing import publish_sweep
from torchmatrix.sweep.sweeping import run_sweep, shrink_published
from torchmatrix.sweep.table import TABLE_FILE, Table, read_table
from torchmatrix.sweep.text import SWEEP_FILE, sweep_data, sweep_lines

DEFAULT_PROGRAMS = 2000


class ExploreOptions(Options):
    seed: int | None = option("N", "picks the programs (default: 0)", type=int)
    programs: int | None = option(
        "N",
        f"how many (default: {DEFAULT_PROGRAMS}, or as many as --minutes allows)",
        type=positive_integer,
    )
    minutes: float | None = option("M", "how long to search", type=positive_number)
    locate: str | None = option(
        "SPEC", "more releases, such as all, that run only the findings, to narrow their boundaries"
    )
    sweep: bool = flag(
        "instead, try every op, module, optimiser, scheduler, seeded draw and signature"
    )
    only: tuple[str, ...] = repeated(
        "NAMES",
        "sweep only these areas, or the APIs with these words in their name: clamp,schedulers",
    )
    publish: bool = flag("write the sweep to a checkout's reports/sweep/")
    shrink: bool = flag("with --publish: sweep nothing, and give each published change its script")
    out: Path | None = option("DIR", "write the JSON there, and each finding as a case", type=Path)
    all: bool = flag("keep what the corpus explains, or ops that never change")
    json: bool = flag("print JSON")
    builds: BuildOptions
    running: EngineOptions


def run(options: ExploreOptions) -> int:
    for name in ("publish", "only", "shrink"):
        if getattr(options, name) and not options.sweep:
            raise BadRequest(f"--{name} is for the sweep; add --sweep")
    for name in ("seed", "programs", "minutes", "locate"):
        if options.sweep and getattr(options, name) is not None:
            raise BadRequest(f"--sweep asks fixed questions, and takes no --{name}")
    if options.out:
        check_output(options.out, [SWEEP_FILE if options.sweep else FINDINGS_FILE])
    return _sweep(options) if options.sweep else _explore(options)


def _explore(options: ExploreOptions) -> int:
    request = options.builds.request()
    programs = options.programs or (None if options.minutes else DEFAULT_PROGRAMS)
    with LiveProgress(assume_yes=options.running.yes) as progress:
        engine = options.running.engine(progress)
        selection = select_builds(request, progress)
        wider = dataclasses.replace(
            request, torch=options.locate, interpreters=(), quick=False, shard=None
        )
        also = select_builds(wider, progress).offers if options.locate else []
        exploration = Exploration(
            engine,
            options.running.timeout,
            options.seed or 0,
            programs,
            options.minutes or math.inf,
        )
        exploration.run(selection, also)
    if options.json:
        print(to_json(explored_data(exploration, everything=options.all)), end="")
    else:
        print_lines(explored_lines(exploration, everything=options.all))
    if options.out:
        out = folder_to_write(options.out, interrupted=exploration.interrupted)
        write_output(out, explored_files(exploration, everything=options.all))
    complete = selection.complete and exploration.complete
    return exit_code(complete=complete, interrupted=exploration.interrupted)


def _sweep(options: ExploreOptions) -> int:
    request = options.builds.request()
    path = folder_to_publish_in() / TABLE_FILE if options.publish else None
    if path and request.interpreters:
        raise BadRequest(NOT_REPEATABLE)
    if path and options.only:
        raise BadRequest("--publish replaces the whole published sweep; leave --only out")
    published = read_table(path) if path and path.exists() else None
    if options.shrink and not published:
        raise BadRequest("--shrink adds to a published sweep; give --publish, in a clone with one")
    if published and not options.shrink:
        request = _with_releases_of(published, request)
    with LiveProgress(assume_yes=options.running.yes) as progress:
        engine, timeout = options.running.engine(progress), options.running.timeout
        selection = select_builds(request, progress)
        if published and options.shrink:
            table = shrink_published(published, selection, engine, timeout)
        else:
            known = published.examples if published else None
            table = run_sweep(selection, listed(options.only), engine, timeout, known)
    complete = selection.complete and not (table.not_measured or table.holes)
    if options.out:
        write_output(options.out, {SWEEP_FILE: to_json(sweep_data(table))})
    if options.json:
        print(to_json(sweep_data(table)), end="")
    else:
        print_lines(sweep_lines(table, everything=options.all))
    if path and not complete:
        raise CannotMeasure("the sweep is incomplete, so it was not published; run it again")
    if path:
        publish_sweep(table, folder_to_publish_in())
    return exit_code(complete=complete)


def _with_releases_of(published: Table, request: Request) -> Request:
    """A new release brings new samples, so all that are published are swept again."""
    versions = [build.version for build in published.builds]
    wanted = request.torch or f">={OLDEST_BY_DEFAULT}"
    return dataclasses.replace(request, torch=",".join([wanted, *versions]), quick=False)
