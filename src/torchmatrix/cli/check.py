import argparse
import os
import sys
from pathlib import Path

from torchmatrix.changes.kinds import Kind
from torchmatrix.cli import program_options
from torchmatrix.cli.gating import check_gate, verdict_code
from torchmatrix.cli.options import positive_integer, positive_number
from torchmatrix.cli.program_options import ProgramOptions, ResultOptions
from torchmatrix.cli.protecting import ProtectionOptions
from torchmatrix.cli.records import Options, flag, option
from torchmatrix.cli.stored import results_option
from torchmatrix.display.output_folder import check_output
from torchmatrix.text import count, printable
from torchmatrix.usercode.check import github, text
from torchmatrix.usercode.check.checking import Check
from torchmatrix.usercode.check.data import check_data
from torchmatrix.usercode.check.interpreter import find_environment
from torchmatrix.usercode.check.route import Measured, Route
from torchmatrix.usercode.check.watched_run import PYTEST
from torchmatrix.usercode.launch.programs import Module

_KINDS = [kind for kind in Kind if kind not in (Kind.ADDED, Kind.WORDING)]


class CheckOptions(Options):
    usage = "%(prog)s [OPTIONS] (SCRIPT | -m MODULE | --command LINE | --pytest) [-- ARGS]"
    named: ProgramOptions
    pytest: bool = flag("check a test suite; other arguments go to pytest")
    to: str = option(
        "SPEC",
        "a newer or an older release, or a range such as '>=1.13' (default: latest)",
        default="latest",
    )
    python: str | None = option("PATH", "the interpreter to run on (default: the active one)")
    max_steps: int | None = option("N", "end after N optimiser steps", type=positive_integer)
    timeout: float | None = option(
        "SECONDS",
        "the longest that the run, or one test, may take (default: until it hangs)",
        type=positive_number,
    )
    all: bool = flag("show every edit, and what cannot be detected")
    results: Path | None = results_option()
    protection: ProtectionOptions
    result: ResultOptions


def parse(parser: argparse.ArgumentParser, given: list[str]) -> program_options.Parsed:
    ours, theirs = program_options.split_at_dashes(given)
    if any(argument.partition("=")[0] == "--torch" for argument in ours):
        parser.error("it runs on the torch that you have; --to names the release to compare with")
    if "--pytest" not in ours:
        return program_options.parse_with_script(parser, given)
    # Without the ways to name a program, since a path and -m are then for pytest.
    for_pytest = argparse.ArgumentParser(parser.prog, parser.usage, allow_abbrev=False)
    for action in parser._actions:
        if action.dest not in ("help", "script", "module", "command"):
            for_pytest._add_action(action)
    for_pytest.set_defaults(script=None, module=None, command=None)
    options, unknown = for_pytest.parse_known_args(ours)
    if options.max_steps:
        parser.error("--max-steps would end pytest inside a test; select fewer tests with -k")
    return options, unknown + theirs


def run(options: CheckOptions) -> int:
    measured = Measured(options.results)
    gate, targets = options.result.gating.gate(_KINDS), measured.targets_of(options.to)
    program = Module(PYTEST) if options.pytest else options.named.program()
    if options.result.out:
        check_output(options.result.out)
    environment = find_environment(options.python)
    own = environment.build.version
    check = Check(
        program,
        options.named.passed_on,
        environment,
        Route(own, measured.nearest(own), targets, measured),
        options.protection.workspace(program.file),
        options.max_steps,
        options.timeout,
        is_suite=options.pytest,
        may_look_back=options.to == "latest",
    )
    if sys.stderr.isatty():
        note = f"Running {check.name} on torch {own} ({environment.python}), without its output."
        print(printable(note), "Ctrl-C ends it, and shows what was found.", file=sys.stderr)
    findings = check.run()
    if accepted := gate.accepts(findings.found):
        findings.notes.append(f"The baseline accepts {count(len(accepted), 'finding')} of these.")
    program_options.Delivery(options.result, [], check.is_interrupted).deliver(
        check_data(findings) | check.workspace.as_data(),
        text.check_lines(findings, everything=options.all),
        "check.html",
        findings=findings,
    )
    if os.environ.get("GITHUB_ACTIONS") == "true":
        github.write_summary(text.check_lines(findings, everything=options.all))
        for annotation in github.annotations(findings, gate.stops(findings.found)):
            print(annotation, file=sys.stderr if options.result.json else sys.stdout)
    failed = check_gate(gate, findings.found)
    return verdict_code(failed, gate, findings.coverage, interrupted=check.is_interrupted)
