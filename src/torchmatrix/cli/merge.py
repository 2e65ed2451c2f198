from pathlib import Path

from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.options import CaseOptions, all_flag, out_option, print_lines
from torchmatrix.cli.records import Options, argument, option
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.display.terminal import line
from torchmatrix.matrix.merging import merge, never_arrived, read_expected, read_parts
from torchmatrix.matrix.text import summary_lines
from torchmatrix.report.files import write_report
from torchmatrix.results.folder import published_releases
from torchmatrix.results.format import Results


class MergeOptions(Options):
    folders: tuple[Path, ...] = argument(
        "DIR", "a folder that `matrix --out` wrote", type=Path, nargs="+"
    )
    expect: Path | None = option(
        "FILE",
        "what `builds --json` printed; a build that no folder holds is shown as not measured",
        type=Path,
    )
    cases: CaseOptions
    out: Path = out_option()
    all: bool = all_flag()


def run(options: MergeOptions) -> int:
    corpus = load_corpus(options.cases.paths)
    results = merge(read_parts(options.folders), corpus)
    expected = set(read_expected(options.expect)) if options.expect else set()
    expected -= {found.build for found in results}
    lost = never_arrived((Results(build=build, device="cpu") for build in expected), results)
    corpus = options.cases.matching(corpus.stored_in(results))
    findings = Findings(corpus, results + lost, published_releases())
    page = write_report(findings, options.out, with_results=True)
    print_lines([*summary_lines(findings, everything=options.all), line(f"Report: {page}")])
    return exit_code(complete=not lost and all(gap.expected for gap in findings.gaps))
