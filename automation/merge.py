"""Join the shards that arrived with the published results, and say what is new."""

from pathlib import Path

import msgspec
from packaging.version import Version

from automation import runner
from automation.measure import LEFT_FOR_LATER
from automation.news import headline, issue_for, new_changes
from automation.outbox import Outbox
from automation.plan import Plan, read_plan, read_reports
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.rules.index import INDEX_FILE
from torchmatrix.corpus.rules.indexing import publish_index
from torchmatrix.display import markdown
from torchmatrix.errors import CannotMeasure
from torchmatrix.files import shipped, write_atomically
from torchmatrix.matrix.merging import merge, never_arrived, read_parts
from torchmatrix.matrix.publishing import publish
from torchmatrix.report.files import write_report
from torchmatrix.results.format import Results
from torchmatrix.sweep.publishing import publish_sweep
from torchmatrix.sweep.table import read_table
from torchmatrix.text import count


def merge_step() -> int:
    """Everything is written even if something was not measured, which then fails the step."""
    plan, corpus = read_plan(), load_corpus()
    releases = list(map(Version, plan.releases))
    published = Findings(corpus, read_reports(), releases)
    arrived = merge(read_parts(sorted(runner.SHARDS.glob("*"))), corpus)
    this_run = arrived + never_arrived(plan.expected, arrived)
    known = {results.file_name for results in published.results}
    released = [r for r in arrived if r.has_measurements and not r.build.release.is_prerelease]
    # Half of a new release would make the changes in its other half old news. A GPU's half is
    # published, for the next run to go on from.
    released = [
        r for r in released if not r.not_measured or r.device == "cuda" or r.file_name in known
    ]
    changed = publish(released, corpus, shipped("reports")) + _publish_sweep() + _publish_tables()
    index = shipped("reports") / INDEX_FILE
    changed += [index] if changed and index.exists() and publish_index(shipped("reports")) else []
    # A build that was not measured today keeps what was published for it.
    shown = {results.file_name: results for results in this_run + read_reports()}
    findings = Findings(corpus, list(shown.values()), releases)
    write_report(findings, runner.SITE, with_results=True)

    news = new_changes(published, findings)
    new_builds = [results for results in released if results.file_name not in known]
    sections = [
        *markdown.section("New builds", (results.title for results in new_builds)),
        *markdown.section("New changes", map(headline, news)),
        *markdown.section(
            "Differs from the published results", _disagreements(published, released)
        ),
        *markdown.section("Not measured in this run", plan.problems + _gaps(this_run)),
    ]
    outbox = Outbox(
        issues=[issue_for(group, corpus) for group in news],
        files={
            path.relative_to(shipped("reports")).as_posix(): path.read_text(encoding="utf-8")
            for path in changed
        },
        pull_request_title=_title(new_builds),
        pull_request_body=markdown.document("Measured by the scheduled job.", *sections),
    )
    write_atomically(runner.OUTBOX, msgspec.json.encode(outbox))
    _tell_runner(plan, this_run, outbox, sections)
    # An old wheel with no kernel for the card will never have one, so it fails no run.
    gaps = _gaps([r for r in this_run if not r.has_no_kernel and r.not_measured != LEFT_FOR_LATER])
    if problems := plan.problems + gaps:
        raise CannotMeasure(f"the report is written, but not all was measured: {problems[0]}")
    return 0


def _publish_sweep() -> list[Path]:
    """Take over the table that the job `sweep` left, if it ran."""
    if not runner.SWEEP.exists():
        return []
    return publish_sweep(read_table(runner.SWEEP), shipped("reports"))


def _publish_tables() -> list[Path]:
    """The APIs and the edits, from the same job. The rules' index also needs today's results."""
    changed = []
    for new in sorted(path for folder in runner.TABLES for path in folder.glob("*.*")):
        path = shipped("reports") / new.parent.name / new.name
        is_index = path == shipped("reports") / INDEX_FILE
        if not is_index and not (path.exists() and path.read_bytes() == new.read_bytes()):
            write_atomically(path, new.read_bytes())
            changed.append(path)
    return changed


def _tell_runner(plan: Plan, this_run: list[Results], outbox: Outbox, sections: list[str]) -> None:
    runner.set_output("report", True)
    runner.set_output("issues", bool(outbox.issues))
    runner.set_output("results", bool(outbox.files))
    finished = sum(r.has_measurements and not r.not_measured for r in this_run)
    whole_report = runner.SITE / "summary.md"
    runner.write_summary(
        markdown.document(
            f"## This run measured {finished} of {count(len(plan.expected), 'build')}",
            *(sections or ["Nothing is new."]),
            whole_report.read_text(encoding="utf-8") if whole_report.exists() else "",
        )
    )


def _title(new_builds: list[Results]) -> str:
    versions = sorted({results.build.version for results in new_builds}, key=Version)
    if not versions:
        return "Update the published results"
    named = ", ".join(versions) if len(versions) <= 3 else f"{versions[0]} to {versions[-1]}"
    return f"Publish results for torch {named}"


def _disagreements(published: Findings, measured: list[Results]) -> list[str]:
    by_name = {results.file_name: results for results in published.results}
    return [
        f"{results.title}, `{change.case.id}`: {change.sentence}"
        for results in measured
        if results.file_name in by_name
        for change in published.compare(by_name[results.file_name], results)
        if change.kind is not Kind.WORDING
    ]


def _gaps(this_run: list[Results]) -> list[str]:
    gaps = [
        f"{results.title}: {results.not_measured}" for results in this_run if results.not_measured
    ]
    return gaps + [
        f"{results.title}, `{name}`: {cell['reason']}"
        for results in this_run
        for name, cell in results.cases.items()
        if cell["outcome"] == "failed"
    ]
