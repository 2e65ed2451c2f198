import sys
import webbrowser
from pathlib import Path

from torchmatrix.cli.options import DEFAULT_OUTPUT, beside, out_option
from torchmatrix.cli.records import Options, flag
from torchmatrix.cli.stored import StoredOptions
from torchmatrix.display.output_folder import check_output, files_in
from torchmatrix.display.terminal import line
from torchmatrix.report.files import write_report
from torchmatrix.results.folder import RESULTS_SUBFOLDER


class ReportOptions(Options):
    out: Path | None = out_option(default=None)
    open: bool = flag("open it in a browser")
    stored: StoredOptions


def run(options: ReportOptions) -> int:
    out, results = options.out or DEFAULT_OUTPUT, options.stored.results
    is_asked = options.out or (results and results.resolve().is_relative_to(out.resolve()))
    if not is_asked and any(path.parent.name == RESULTS_SUBFOLDER for path in files_in(out)):
        out = beside(out, "stored", "the report of `matrix`")
    check_output(out)
    page = write_report(options.stored.findings(), out, with_results=False)
    print(line(f"Report: {page}"))
    if options.open and not webbrowser.open(page.resolve().as_uri()):
        print("No browser could be started; open that file in one.", file=sys.stderr)
    return 0
