"""The `bisect` command."""

import dataclasses
from dataclasses import dataclass

from torchmatrix.builds.build import Offer
from torchmatrix.builds.selection import Request, Selection, select_builds
from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.changes.kinds import Kind
from torchmatrix.changes.releases import known_releases
from torchmatrix.changes.series import in_rows
from torchmatrix.errors import BadRequest
from torchmatrix.progress import Progress
from torchmatrix.results.format import Results
from torchmatrix.text import count
from torchmatrix.usercode.runs.comparison import ends_alike
from torchmatrix.usercode.runs.script_run import ScriptRun
from torchmatrix.usercode.runs.script_runner import RUNS_PER_BUILD, ScriptRunner
from torchmatrix.usercode.script.bisection import Bisection, most_trials
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.findings import Explanations, add_explanation, compare_runs


@dataclass(frozen=True)
class Bisected:
    """What a bisection found."""

    name: str
    changes: list[ScriptChange]  # at the first boundary; none if the two ends agree
    runs: list[ScriptRun]  # those that were tried, oldest first
    further: ScriptRun | None  # a later one that differs again
    candidates: int
    coverage: Coverage
    is_exact: bool = False  # no release lies between the two builds of the change

    @property
    def change(self) -> ScriptChange | None:
        return self.changes[-1] if self.changes else None


def bisect_script(runner: ScriptRunner, request: Request, *, by_exit_code: bool) -> Bisected:
    script, progress = runner.script, runner.engine.progress
    selection = _every_patch(request, progress)
    offers, releases = selection.offers, known_releases(selection.listed_releases)
    script.check_syntax(offers)
    runner.plan_packages(offers)
    trials = most_trials(len(offers))
    progress.note(
        f"Bisecting {count(len(offers), 'build')} takes at most {trials}, unless one is skipped. "
        f"{script.name} will run up to {RUNS_PER_BUILD * trials} times {runner.workspace.where}, "
        "with your rights."
    )

    explanations: Explanations = {}

    def measure(offer: Offer) -> bool:
        if offer.build not in runner.runs:
            runner.measure([offer])
        if runner.runs[offer.build].missing_module and offers[-1].build not in runner.runs:
            runner.measure(offers[-1:])  # it shows whether every build lacks that module
        return runner.runs[offer.build].has_measurements

    def changes_between(*ends: Offer) -> list[ScriptChange]:
        old, new = (runner.runs[end.build] for end in ends)
        add_explanation(runner, old, new, explanations)
        return compare_runs(runner, releases, explanations, [old, new]).changes

    def differ(one: Offer, other: Offer) -> bool:
        old, new = runner.runs[one.build], runner.runs[other.build]
        if by_exit_code:
            return old.exit_code != new.exit_code and not ends_alike(old, new)
        return any(c.kind not in (Kind.WARNING, Kind.WORDING) for c in changes_between(one, other))

    bisection = Bisection(measure, differ, runner.engine.installer.is_ready)
    found = bisection.find(offers)
    runs = [runner.runs[offer.build] for offer in offers if offer.build in runner.runs]
    measured = [run for run in runs if run.has_measurements]
    coverage = compare_runs(
        runner, releases, explanations, measured, by_exit_code=by_exit_code
    ).coverage
    coverage.add_selection(selection)
    for run in runs[: runs.index(measured[0])] + runs[runs.index(measured[-1]) + 1 :]:
        coverage.holes.append(Omission(f"the end {run.build.version}", run.observation["reason"]))
    if not found:
        return Bisected(script.name, [], runs, None, len(offers), coverage)
    runner.rule_out_python(changes_between(*found), selection)
    later = [offer for offer in offers[offers.index(found[1]) + 1 :] if offer in bisection.tried]
    further = next((runner.runs[offer.build] for offer in later if differ(found[1], offer)), None)
    if further:
        what = f"the releases after {found[1].build.version}"
        coverage.holes.append(Omission(what, "bisect stops at the first boundary"))
    changes = changes_between(*found)
    is_exact = releases.are_adjacent(found[0].build.version, found[1].build.version)
    return Bisected(script.name, changes, runs, further, len(offers), coverage, is_exact)


def _every_patch(request: Request, progress: Progress) -> Selection:
    """Releases given by name are the ends. A specifier takes in each patch that it allows."""
    named = Selection()
    if request.torch or not request.interpreters:
        terms = [term.strip() for term in (request.torch or "all").split(",")]
        if "all" not in terms and not any(term[:1] in "<>=!~" for term in terms):
            named = select_builds(request, Progress())
            ends = named.offers
            terms = [f">={ends[0].build.version}", f"<={ends[-1].build.version}"]
        request = dataclasses.replace(request, torch=",".join([*terms, "all"]))
    selection = select_builds(request, progress)
    for absence in named.absences:
        progress.note(f"The end {absence.release} is not measured: {absence.reason}")
        selection.absences.append(absence)
    if len(in_rows([Results(build=offer.build, device="cpu") for offer in selection.offers])) > 1:
        raise BadRequest("bisect needs builds of one kind; give one --source and one --flavor")
    if len(selection.offers) < 2:
        raise BadRequest("bisect needs two builds or more; give both ends, like --torch 1.13,2.4")
    return selection
