import re

from torchmatrix.cli.options import all_flag, print_lines
from torchmatrix.cli.records import Options, argument, flag
from torchmatrix.cli.stored import StoredOptions, series_option
from torchmatrix.corpus.apis.answers import Answer, answer_lines, answers_to
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.corpus.case_text import case_lines
from torchmatrix.corpus.export import case_script
from torchmatrix.corpus.rules.book import cause_of_api, load_rules
from torchmatrix.display.terminal import line
from torchmatrix.errors import BadRequest

_DOTTED = re.compile(r"[\w()]+(\.[\w()]+)+")  # no case's id is, so no results need be read


class ShowOptions(Options):
    case: str = argument("CASE", "a case's id, or a name in torch such as torch.jit.load")
    script: bool = flag("print only the case's script")
    stored: StoredOptions
    series: str | None = series_option()
    all: bool = all_flag()


def run(options: ShowOptions) -> int:
    if _DOTTED.fullmatch(options.case) and (answers := answers_to(api_table(), options.case)):
        return _show_api(answers[0], options)
    findings = options.stored.findings()
    try:
        cases = findings.corpus.find(options.case)
    except BadRequest:
        if answers := answers_to(api_table(), options.case):
            return _show_api(answers[0], options)
        raise
    matching = findings.series_matching(options.series)
    on_its_device = (one for one in matching if one.device == cases[0].only_on)
    series = next(on_its_device, matching[0])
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


def _show_api(answer: Answer, options: ShowOptions) -> int:
    if options.script:
        raise BadRequest(f"{answer.name} is not a case, so it has no script; leave --script out")
    print_lines(answer_lines(answer))
    if cause := cause_of_api(answer.name):
        print(line(f"Cause: {load_rules().about[cause].summary}", indent=2))
    print(line(f"`torchmatrix search {answer.name}` finds the cases about it.", style="quiet"))
    return 0
