"""Measure the cases that a pull request changes, on the builds around their boundaries."""

import tempfile
from pathlib import Path

from packaging.version import Version

from automation.base import Base
from automation.plan import find_again, read_reports
from torchmatrix.builds.build import Build, Offer
from torchmatrix.cli.options import print_lines
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.measuring.measurement import Measurement
from torchmatrix.environments.engine import Engine
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.matrix.matrix_run import MatrixRun
from torchmatrix.matrix.text import disagreement_lines, summary_lines
from torchmatrix.results.folder import published_releases
from torchmatrix.results.format import Results


def changed_cases_step(base: str, engine: Engine) -> int:
    """Exits with 1 if they do not do what is published for them."""
    with tempfile.TemporaryDirectory() as folder:
        earlier = Base(base).corpus(Path(folder))
        corpus = changed_since(earlier, load_corpus())
        if not corpus.cases:
            print("No case has changed.")
            return 0
        builds = builds_around_boundaries(corpus, earlier, read_reports())
    found = find_again(builds, engine.progress)
    for build, reason in found.items():
        if isinstance(reason, str):
            raise CannotMeasure(f"{build}: {reason}")
    measurement = Measurement(corpus, engine, ["cpu"])
    measurement.run([offer for offer in found.values() if isinstance(offer, Offer)])
    findings = Findings(corpus, measurement.results, published_releases())
    complete = all(gap.expected for gap in findings.gaps)
    compared, differences = MatrixRun(findings, complete, interrupted=False).against_published()
    print_lines(
        [*summary_lines(findings, everything=True), *disagreement_lines(compared, differences)]
    )
    if differences:
        return 1
    return 0 if complete else CannotMeasure.exit_code


def changed_since(earlier: Corpus, corpus: Corpus) -> Corpus:
    """Those whose code or declared boundaries differ. Prose does not count."""
    before = {case.id: (earlier.digest_of(case), case.causes) for case in earlier.cases.values()}
    return corpus.where(lambda case: before.get(case.id) != (corpus.digest_of(case), case.causes))


def builds_around_boundaries(
    corpus: Corpus, earlier: Corpus, published: list[Results]
) -> list[Build]:
    """Both ends of the fullest series, and both sides of each boundary, measured or declared."""
    if not published:
        raise BadRequest("nothing is published yet; run `nox -s publish` first")
    members = Findings(corpus, published).series[0].members
    chosen = {members[0], members[-1]}
    # Until an edited case is published again, its results belong to its earlier code.
    for version in (corpus, earlier.where(lambda case: case.id in corpus.cases)):
        findings = Findings(version, published)
        changes = findings.changes(findings.series[0])
        chosen |= {side for change in changes for side in (change.before, change.after)}
    for boundary in {Version(first) for case in corpus.questions for first in case.causes}:
        chosen.update([member for member in members if member.build.release < boundary][-1:])
        chosen.update([member for member in members if member.build.release >= boundary][:1])
    return [member.build for member in members if member in chosen]
