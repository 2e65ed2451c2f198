import sys

from torchmatrix.changes.kinds import Kind
from torchmatrix.cli.gating import GateOptions, check_gate, verdict_code
from torchmatrix.cli.options import all_flag, print_lines
from torchmatrix.cli.records import Options, argument, flag
from torchmatrix.cli.stored import StoredOptions, series_option
from torchmatrix.corpus.change_text import diff_lines
from torchmatrix.corpus.coverage import coverage_of
from torchmatrix.corpus.diff import diff_data, fill_diff, find_ends
from torchmatrix.corpus.seed_text import QUESTION, seed_answer
from torchmatrix.display.data import to_json
from torchmatrix.display.terminal import line
from torchmatrix.sweep import diff as sweep
from torchmatrix.text import printable


class DiffOptions(Options):
    start: str = argument("A", "the release you come from: 1.13, 1.8.1")
    end: str = argument("B", "the release you go to: 2.4, latest")
    stored: StoredOptions
    series: str | None = series_option()
    all: bool = all_flag()
    json: bool = flag("print JSON")
    gating: GateOptions


def run(options: DiffOptions) -> int:
    gate = options.gating.gate()
    findings = options.stored.findings()
    diff = fill_diff(findings, find_ends(findings, options.start, options.end, options.series))
    for note in diff.notes:
        print(printable(note), file=sys.stderr)
    changes = diff.changes
    coverage = coverage_of(findings, [list(dict.fromkeys([diff.start, diff.end]))])
    table = options.stored.sweep()
    swept = table and sweep.sweep_diff(table, diff.start.build.version, diff.end.build.version)
    if options.json:
        diff.changes = [c for c in diff.changes if options.all or c.kind is not Kind.WORDING]
        more = {"coverage": coverage.as_data(), "sweep": swept and sweep.diff_data(swept)}
        print(to_json(diff_data(findings, diff) | more), end="")
    else:
        unchanged = "No case changes." if swept and swept.changes else coverage.opening([])
        print_lines(diff_lines(findings, diff, coverage, unchanged, everything=options.all))
        drawn = swept.seeded_apis if swept else None
        if answer := seed_answer(findings, diff, drawn, everything=options.all):
            print_lines([line(), line(f"{QUESTION} {answer}")])
        if swept:
            print_lines(sweep.diff_lines(swept, everything=options.all))
    if gate.kinds and swept and swept.changes:
        print("The gate counts the cases' changes, and not the sweep's.", file=sys.stderr)
    return verdict_code(check_gate(gate, changes), gate, coverage)
