import argparse
import dataclasses
import math
from pathlib import Path

from torchmatrix.builds.selection import Request, select_builds
from torchmatrix.builds.spec import OLDEST_BY_DEFAULT
from torchmatrix.cli import selecting
from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.options import (
    add_json_option,
    folder_to_write,
    positive_integer,
    positive_number,
    print_lines,
)
from torchmatrix.display.data import to_json
from torchmatrix.display.live import LiveProgress
from torchmatrix.display.output_folder import check_output, write_output
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.explore.exploration import Exploration
from torchmatrix.explore.text import FINDINGS_FILE, explored_data, explored_files, explored_lines
from torchmatrix.files import write_atomically
from torchmatrix.results.folder import NOT_REPEATABLE, folder_to_publish_in
from torchmatrix.sweep.sweeping import run_sweep
from torchmatrix.sweep.table import TABLE_FILE, Table, encode_table, read_table
from torchmatrix.sweep.text import SWEEP_FILE, sweep_data, sweep_lines

DEFAULT_PROGRAMS = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=int, help="picks the programs (default: 0)")
    parser.add_argument(
        "--programs",
        metavar="N",
        type=positive_integer,
        help=f"how many (default: {DEFAULT_PROGRAMS}, or as many as --minutes allows)",
    )
    parser.add_argument("--minutes", metavar="M", type=positive_number, help="how long to search")
    parser.add_argument(
        "--locate",
        metavar="SPEC",
        help="more releases, such as all, that run only the findings, to narrow their boundaries",
    )
    parser.add_argument(
        "--sweep",
        action="store_true",
        help="instead, try every op, module, optimiser, scheduler, seeded draw and signature",
    )
    parser.add_argument(
        "--only",
        metavar="NAMES",
        action="append",
        default=[],
        help="sweep only these areas, or the APIs with these words in their name: clamp,schedulers",
    )
    parser.add_argument(
        "--publish", action="store_true", help="write the sweep to a checkout's reports/sweep/"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="write the JSON there, and each finding as a case"
    )
    parser.add_argument(
        "--all", action="store_true", help="keep what the corpus explains, or ops that never change"
    )
    add_json_option(parser)
    selecting.add_selection_options(parser)
    selecting.add_engine_options(parser)


def run(options: argparse.Namespace) -> int:
    for name in ("publish", "only"):
        if getattr(options, name) and not options.sweep:
            raise BadRequest(f"--{name} is for the sweep; add --sweep")
    for name in ("seed", "programs", "minutes", "locate"):
        if options.sweep and getattr(options, name) is not None:
            raise BadRequest(f"--sweep asks fixed questions, and takes no --{name}")
    if options.out:
        check_output(options.out, [SWEEP_FILE if options.sweep else FINDINGS_FILE])
    return _sweep(options) if options.sweep else _explore(options)


def _explore(options: argparse.Namespace) -> int:
    request = selecting.request_from(options)
    programs = options.programs or (None if options.minutes else DEFAULT_PROGRAMS)
    with LiveProgress(assume_yes=options.yes) as progress:
        engine = selecting.engine_from(options, progress)
        selection = select_builds(request, progress)
        wider = dataclasses.replace(
            request, torch=options.locate, interpreters=(), quick=False, shard=None
        )
        also = select_builds(wider, progress).offers if options.locate else []
        exploration = Exploration(
            engine, options.timeout, options.seed or 0, programs, options.minutes or math.inf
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


def _sweep(options: argparse.Namespace) -> int:
    request = selecting.request_from(options)
    path = folder_to_publish_in() / TABLE_FILE if options.publish else None
    if path and request.interpreters:
        raise BadRequest(NOT_REPEATABLE)
    if path and options.only:
        raise BadRequest("--publish replaces the whole published sweep; leave --only out")
    if path and path.exists():
        request = _with_releases_of(read_table(path), request)
    with LiveProgress(assume_yes=options.yes) as progress:
        engine = selecting.engine_from(options, progress)
        selection = select_builds(request, progress)
        table = run_sweep(selection, selecting.listed(options.only), engine, options.timeout)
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
        write_atomically(path, encode_table(table))
    return exit_code(complete=complete)


def _with_releases_of(published: Table, request: Request) -> Request:
    """A new release brings new samples, so all that are published are swept again."""
    versions = [build.version for build in published.builds]
    wanted = request.torch or f">={OLDEST_BY_DEFAULT}"
    return dataclasses.replace(request, torch=",".join([wanted, *versions]), quick=False)
