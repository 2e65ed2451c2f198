import argparse
from collections.abc import Callable

from torchmatrix.cli import options as shared
from torchmatrix.cli import selecting
from torchmatrix.cli.gating import (
    add_gate_options,
    baseline_file,
    check_gate,
    exit_code,
    gate_from,
    verdict_code,
)
from torchmatrix.cli.options import folder_to_write
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.measuring.measurement import Measurement
from torchmatrix.display.live import LiveProgress
from torchmatrix.display.output_folder import check_output
from torchmatrix.display.terminal import line
from torchmatrix.errors import BadRequest
from torchmatrix.matrix.matrix_run import MatrixRun, run_matrix
from torchmatrix.matrix.text import disagreement_lines, summary_lines
from torchmatrix.matrix.unfinished import Unfinished
from torchmatrix.report.files import write_report
from torchmatrix.results.format import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_measuring_options(parser)
    shared.add_case_options(parser)
    parser.add_argument(
        "--downstream", action="store_true", help="also run the cases that install a library"
    )
    shared.add_output_option(parser)
    shared.add_all_option(parser)
    add_gate_options(parser)


def run(options: argparse.Namespace) -> int:
    corpus = shared.corpus_from(options).where(lambda case: options.downstream or not case.library)
    if not corpus.cases:
        raise BadRequest("these cases each install a library; add --downstream")
    gate = gate_from(options)
    check_output(options.out)
    unfinished = Unfinished(options.out)
    outcome = measure(corpus, options, keep=unfinished.keep, trusts_published=True)
    is_beside = outcome.interrupted and unfinished.folder != options.out
    out = folder_to_write(options.out, baseline_file(options), interrupted=is_beside)
    page = write_report(outcome.findings, out, with_results=True)
    if not outcome.interrupted:
        unfinished.discard()
    shared.print_lines(
        [
            *summary_lines(outcome.findings, everything=options.all),
            *disagreement_lines(*outcome.against_published()),
            *([line("Interrupted. The same command resumes.")] if outcome.interrupted else []),
            line(f"Report: {page}"),
            *([line(outcome.coverage.holes_text)] if outcome.coverage.holes else []),
        ]
    )
    stopped = 0 if outcome.interrupted else check_gate(gate, outcome.findings.all_changes())
    code = verdict_code(stopped, gate, outcome.coverage)
    return exit_code(code, complete=outcome.complete, interrupted=outcome.interrupted)


def add_measuring_options(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_options(parser)
    selecting.add_engine_options(parser)
    selecting.add_device_option(parser)
    parser.add_argument("--fresh", action="store_true", help="measure again what is cached")


def measure(
    corpus: Corpus,
    options: argparse.Namespace,
    *,
    keep: Callable[[Results], None] | None = None,
    trusts_published: bool = False,
) -> MatrixRun:
    request, devices = selecting.request_from(options), selecting.devices_from(options)
    with LiveProgress(assume_yes=options.yes) as progress:
        engine = selecting.engine_from(options, progress)
        measurement = Measurement(
            corpus,
            engine,
            devices,
            options.timeout,
            options.fresh,
            keep=keep,
            trusts_published=trusts_published,
        )
        return run_matrix(request, measurement)
