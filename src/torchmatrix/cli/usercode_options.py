"""Options of the commands that run the user's own code."""

import argparse
import re
from pathlib import Path

from torchmatrix.builds.selection import Request
from torchmatrix.cli import selecting
from torchmatrix.cli.gating import add_gate_options
from torchmatrix.cli.options import add_json_option, positive_integer
from torchmatrix.cli.program_options import add_program_options, add_report_option, program_from
from torchmatrix.cli.protecting import add_protection_options, workspace_from
from torchmatrix.display.output_folder import check_output
from torchmatrix.progress import Progress
from torchmatrix.usercode.launch.needs import needs_of_script, read_given
from torchmatrix.usercode.runs.script_runner import Script, ScriptRunner


def add_shared_options(parser: argparse.ArgumentParser, *requirement_flags: str) -> None:
    group = parser.add_argument_group("what to install beside torch")
    group.add_argument(
        "--with",
        dest="packages",
        metavar="REQ",
        action="append",
        default=[],
        help="a requirement, a wheel, or a project's folder such as `.`; repeatable. "
        "'2.4:REQ' is for that release alone",
    )
    group.add_argument(
        *requirement_flags,
        "--requirements",
        dest="requirement_files",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="a requirements file; repeatable. '2.4:FILE' is for that release alone",
    )
    selecting.add_selection_options(parser)
    selecting.add_engine_options(parser)
    # Two builds at a time could want the same port, or all of a GPU's memory.
    parser.set_defaults(jobs=1)
    parser._option_string_actions["--jobs"].help = "builds at a time (default: 1)"
    parser.add_argument(
        "--no-seed",
        dest="seed",
        action="store_false",
        help="do not fix PYTHONHASHSEED, nor seed random, NumPy and torch",
    )
    add_protection_options(parser)
    add_gate_options(parser)
    add_report_option(parser)
    add_json_option(parser)


def add_script_options(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    parser.add_argument(
        "--trace",
        action="store_true",
        help="name each call of torch's that differs, with its line and a reproducer",
    )
    parser.add_argument(
        "--max-steps",
        metavar="N",
        type=positive_integer,
        help="end the script after N optimiser steps; implies --trace",
    )
    parser.add_argument(
        "--ignore",
        metavar="REGEX",
        type=_pattern,
        action="append",
        default=[],
        help="text in the output that does not count, such as 'run id .*'; repeatable",
    )
    parser.add_argument(
        "--expect-error",
        action="store_true",
        help="the error is what you compare, so a script that fails on every build is no hole",
    )
    add_shared_options(parser, "-r")


def script_runner_from(
    options: argparse.Namespace, progress: Progress
) -> tuple[ScriptRunner, Request]:
    trace = options.trace or bool(options.max_steps)
    script = Script(
        program_from(options),
        options.passed_on,
        options.timeout,
        trace,
        options.max_steps,
        options.ignore,
        options.seed,
        options.expect_error,
    )
    given = read_given(options.packages, options.requirement_files)
    needs = needs_of_script(script.program.file, given, selecting.request_from(options), progress)
    if options.out:
        check_output(options.out)
    workspace = workspace_from(options, script.program.file)
    engine = selecting.engine_from(options, progress)
    return ScriptRunner(needs.requirements, engine, script, workspace=workspace), needs.request


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None
