import sys
from dataclasses import replace
from pathlib import Path

from torchmatrix.builds.build import INTERPRETER
from torchmatrix.builds.selection import Request, select_builds
from torchmatrix.builds.spec import Wish, parse_spec
from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.matrix import MeasuringOptions
from torchmatrix.cli.options import print_lines
from torchmatrix.cli.records import Options, flag, option
from torchmatrix.cli.selecting import EngineOptions
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.display.live import LiveProgress
from torchmatrix.display.terminal import line
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped
from torchmatrix.matrix.api_publishing import belongs_in_table, extend_table, origins_in
from torchmatrix.matrix.publishing import outdated_cases, publish
from torchmatrix.matrix.text import gap_lines
from torchmatrix.results.folder import folder_to_publish_in, read_folder
from torchmatrix.results.format import Results
from torchmatrix.text import count


class _InsteadOfMeasuring(Options):
    heading, exclude_each_other = "instead of measuring", True
    results: Path | None = option("DIR", "publish what `matrix --out DIR` wrote", type=Path)
    apis: bool = flag("only add releases to the table of APIs (--fresh renews those it has)")
    check: bool = flag(
        "exit with 1 if a case has no current result on a published build "
        "(--torch and --source narrow it)"
    )


class PublishOptions(Options):
    measuring: MeasuringOptions
    instead: _InsteadOfMeasuring


def run(options: PublishOptions) -> int:
    corpus, builds = load_corpus(), options.measuring.builds
    if options.instead.check:
        return _check(corpus, builds.request().torch, builds.source)
    folder = folder_to_publish_in()
    if options.instead.apis:
        return _publish_apis(options.measuring, folder)
    code = 0
    if options.instead.results:
        results = read_folder(options.instead.results)
    else:
        outcome = options.measuring.measure(corpus)
        results = outcome.findings.results
        code = exit_code(complete=outcome.complete, interrupted=outcome.interrupted)
        print_lines(gap_lines(outcome.findings))
    changed = publish(results, corpus, folder)
    lacking = _lacking_in_table(results, folder)
    if lacking and options.instead.results:
        print(line(f"The table of APIs lacks {', '.join(lacking)}; `publish --apis` lists them."))
    elif lacking and not code:
        request = Request(",".join(lacking), sources=("pypi",))
        extended, code = _extend_table(request, options.measuring.running, folder, renews=False)
        changed += extended
    print(line(f"{count(len(changed), 'file')} changed in {folder}"))
    return code


def _publish_apis(measuring: MeasuringOptions, folder: Path) -> int:
    request = replace(measuring.builds.request(), sources=("pypi",))
    changed, code = _extend_table(request, measuring.running, folder, renews=measuring.fresh)
    print(line(f"{count(len(changed), 'file')} changed in {folder}"))
    return code


def _lacking_in_table(results: list[Results], folder: Path) -> list[str]:
    versions = (one.build.version for one in results if belongs_in_table(one.build))
    return sorted(set(versions).difference(origins_in(folder)))


def _extend_table(
    request: Request, running: EngineOptions, folder: Path, *, renews: bool
) -> tuple[list[Path], int]:
    with LiveProgress(assume_yes=running.yes) as progress:
        offers = select_builds(request, progress).offers
        if not any(belongs_in_table(offer.build) for offer in offers):
            raise BadRequest("the table of APIs holds only PyPI's releases for Linux on x86_64")
        changed, failures = extend_table(offers, running.engine(progress), folder, renews=renews)
    print_lines([line(f"{build}: {reason}") for build, reason in failures.items()])
    return changed, exit_code(complete=not failures, interrupted=False)


def _published_for(wish: Wish, published: list[Results]) -> list[Results]:
    found = [results for results in published if results.build.release == wish.releases[0]]
    labelled = [results for results in found if results.build.flavor == wish.label]
    if wish.label and not labelled:
        builds = ", ".join(dict.fromkeys(str(results.build) for results in found))
        print(line(f"Using {builds} for +{wish.label}: none is published."), file=sys.stderr)
    return labelled or found


def _check(corpus: Corpus, spec: str | None, sources: tuple[str, ...]) -> int:
    published = [
        results
        for results in read_folder(shipped("reports"))
        # Nobody else can measure an interpreter again.
        if (results.build.source in sources if sources else results.build.source != INTERPRETER)
    ]
    if not published:
        raise BadRequest("nothing is published from that source; leave --source out")
    if spec:
        wishes = parse_spec(spec, {results.build.release for results in published})
        asked = [results for wish in wishes for results in _published_for(wish, published)]
        published = [results for results in published if any(results is one for one in asked)]
    outdated = [(r, cases) for r in published if (cases := outdated_cases(r, corpus))]
    for results, cases in outdated:
        names = ", ".join(case.id for case in cases[:3]) + (", ..." if len(cases) > 3 else "")
        print(line(f"{results.build}: no current result for {count(len(cases), 'case')}: {names}"))
    if outdated:
        print(line("`nox -s publish -- --torch RELEASE` measures them."))
        return 1
    print(
        line(f"Each of {len(corpus.cases)} cases is current on {count(len(published), 'build')}.")
    )
    return 0
