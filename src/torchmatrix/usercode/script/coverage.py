"""What was compared of a script's runs, and what was not."""

from collections.abc import Sequence

from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.probe.observation import why_not_measured
from torchmatrix.probe.watching import MOST_WARNINGS
from torchmatrix.text import count
from torchmatrix.usercode.launch.capture import MOST_COMPARED
from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.script_run import STREAMS, ScriptRun, show_ending
from torchmatrix.usercode.runs.script_runner import Script
from torchmatrix.usercode.script.file_coverage import add_files
from torchmatrix.usercode.script.history import ScriptHistory
from torchmatrix.usercode.script.trace_coverage import add_trace

_ADVICE = "seed what it draws, or drop it with --ignore REGEX"


def script_coverage(
    script: Script, histories: Sequence[ScriptHistory], rules: Rules, *, by_exit_code: bool
) -> Coverage:
    coverage = Coverage()
    runs = [run for history in histories for run in history.series.members]
    coverage.add_unmeasured((run.build, why_not_measured(run.observation)) for run in runs)
    for measured in (history.series.measured for history in histories):
        fails_everywhere = measured and all(run.exit_code for run in measured)
        if fails_everywhere and not script.expects_error:
            coverage.holes.append(_failure(measured))
        printing = [s for s in STREAMS if any(rules.lines(run, s) for run in measured)]
        files = {name for run in measured for name in rules.files.of(run)}
        aspects = [*printing, *([count(len(files), "file")] if files else [])]
        aspects += ["the trace"] if any(run.steps for run in measured) else []
        is_void = fails_everywhere and not script.expects_error and not aspects
        if coverage.has_two([run.build for run in measured]) and not is_void:
            coverage.compared.append(
                f"{', '.join([*aspects, 'warnings'])} and the ending, on {len(measured)} builds"
                + ("" if aspects else " (it prints nothing; --trace looks inside)")
            )
    if by_exit_code:
        coverage.compared = ["the exit code" for _ in coverage.compared]
        coverage.left_out.append(Omission("the output", "--by exit-code"))
        return coverage
    for stream in STREAMS:
        _add_stream(coverage, stream, rules)
    add_files(coverage, histories, rules)
    if any(run.has_torchs_logs for run in runs):
        coverage.left_out.append(Omission("torch's own log lines", "they are not the script's"))
    for pattern in (pattern for pattern in rules.ignored if pattern not in rules.unused):
        coverage.left_out.append(Omission(f"text that matches {pattern.pattern!r}", "--ignore"))
    if any(len(run.observation.get("warnings", ())) >= MOST_WARNINGS for run in runs):
        coverage.holes.append(Omission("later warnings", f"the first {MOST_WARNINGS} are kept"))
    if script.trace:
        add_trace(coverage, histories)
    return coverage


def _failure(runs: Sequence[ScriptRun]) -> Omission:
    error = runs[0].observation.get("error")
    way_out = "if the error is what you compare, add --expect-error"
    if error and error["type"] == "ModuleNotFoundError":
        way_out = "add what it imports with --with NAME or -r FILE"
    reason = f"it fails on every build, and on {runs[0].build.version} {show_ending(runs[0])}"
    return Omission("the script from its error on", f"{reason}; {way_out}")


def _add_stream(coverage: Coverage, stream: str, rules: Rules) -> None:
    unsteady = rules.unsteady[stream]
    if noise := sorted(rules.noise[stream]):
        coverage.left_out.append(Omission(f"each {', '.join(noise)} in {stream}", "noise"))
    if unsteady.is_unordered:
        coverage.left_out.append(Omission(f"the order of lines in {stream}", "it can vary"))
    if unsteady.names and not unsteady.results:
        coverage.left_out.append(
            Omission(f"names in {stream} that vary from run to run", unsteady.names[0])
        )
    for build, example in list(unsteady.results.items())[:1]:
        reason = f"non-deterministic: two runs on {build.version} print {example}; {_ADVICE}"
        coverage.holes.append(Omission(f"part of {stream}", reason, stream == "stdout"))
    if rules.is_cut(stream):
        limit = f"its first {MOST_COMPARED // 2**20} MiB and last lines are compared; print less"
        coverage.holes.append(Omission(f"the middle of {stream}", limit))
