"""The files of a report."""

from collections.abc import Iterator
from pathlib import Path

from torchmatrix.corpus.apis.table import published_sheets
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.triggers import TRIGGER_FILES
from torchmatrix.display.data import to_json
from torchmatrix.display.output_folder import is_stamped, stamp_output, write_output
from torchmatrix.files import PACKAGE, hash_of_files, shipped, short_hash
from torchmatrix.report.data import report_data
from torchmatrix.report.summary_markdown import summary_markdown
from torchmatrix.results.folder import RESULTS_SUBFOLDER
from torchmatrix.results.format import encode_results

_SCHEMA = Path(__file__).with_name("report.schema.json")


def write_report(findings: Findings, folder: Path, *, with_results: bool) -> Path:
    """Returns the page to open. Results that an earlier run left give way only to new ones."""
    made_from = short_hash(with_results, _inputs(findings))
    if not is_stamped(folder, made_from):
        files = _pages(findings)
        for results in findings.results if with_results else ():
            files[f"{RESULTS_SUBFOLDER}/{results.file_name}"] = encode_results(results)
        write_output(folder, files)
        stamp_output(folder, made_from)
    return folder / "index.html"


def _pages(findings: Findings) -> dict[str, str | bytes]:
    from torchmatrix.report.site import site_files  # slow, and an unchanged run has no use

    def beside() -> Iterator[tuple[str, str]]:
        yield "report.json", to_json(report_data(findings))
        yield "summary.md", summary_markdown(findings)

    return site_files(findings, beside) | {_SCHEMA.name: _SCHEMA.read_bytes()}


def _inputs(findings: Findings) -> list[object]:
    """All that a report is made from, torchmatrix's own code and templates included."""
    corpus = findings.corpus
    code = [path for path in PACKAGE.rglob("*.*") if path.suffix in (".py", ".html", ".css", ".js")]
    code += shipped("cases").glob(TRIGGER_FILES)
    return [
        findings.results,
        [(c.id, c.title, c.path, c.fault, c.digest) for c in corpus.cases.values()],
        sorted({case.file.text for case in corpus.cases.values() if case.file}),
        corpus.causes,
        corpus.libraries,
        [sheet.origins for sheet in published_sheets()],
        sorted(findings.releases.known),
        hash_of_files(sorted([*code, _SCHEMA, *shipped("reports").glob("sweep/*.json")])),
    ]
