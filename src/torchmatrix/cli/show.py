from torchmatrix.cli.options import all_flag, print_lines
from torchmatrix.cli.records import Options, argument, flag
from torchmatrix.cli.stored import StoredOptions, series_option
from torchmatrix.corpus.case_text import case_lines
from torchmatrix.corpus.export import case_script
from torchmatrix.errors import BadRequest


class ShowOptions(Options):
    case: str = argument("CASE", "a case's id")
    script: bool = flag("print only the case's script")
    stored: StoredOptions
    series: str | None = series_option()
    all: bool = all_flag()


def run(options: ShowOptions) -> int:
    findings = options.stored.findings()
    series = findings.series_matching(options.series)[0]
    cases = findings.corpus.find(options.case)
    if not options.script:
        for case in cases:
            print_lines([*case_lines(findings, case, series, everything=options.all), ""])
    elif len(cases) > 1:
        raise BadRequest(f"choose one of: {', '.join(repr(case.id) for case in cases)}")
    elif cases[0].function is None:
        raise BadRequest(
            cases[0].fault or "this case's source is not at hand; give it with --cases"
        )
    else:
        print(case_script(cases[0], cases[0].only_on or series.device), end="")
    return 0
