import sys
from pathlib import Path

from torchmatrix.builds.spec import Wish, parse_spec
from torchmatrix.cli.gating import exit_code
from torchmatrix.cli.matrix import MeasuringOptions
from torchmatrix.cli.options import print_lines
from torchmatrix.cli.records import Options, flag, option
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.display.terminal import line
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped
from torchmatrix.matrix.publishing import outdated_cases, publish
from torchmatrix.matrix.text import gap_lines
from torchmatrix.results.folder import folder_to_publish_in, read_folder
from torchmatrix.results.format import Results
from torchmatrix.text import count


class _InsteadOfMeasuring(Options):
    heading, exclude_each_other = "instead of measuring", True
    results: Path | None = option("DIR", "publish what `matrix --out DIR` wrote", type=Path)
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
    code = 0
    if options.instead.results:
        results = read_folder(options.instead.results)
    else:
        outcome = options.measuring.measure(corpus)
        results = outcome.findings.results
        code = exit_code(complete=outcome.complete, interrupted=outcome.interrupted)
        print_lines(gap_lines(outcome.findings))
    changed = publish(results, corpus, folder)
    print(line(f"{count(len(changed), 'file')} changed in {folder}"))
    return code


def _published_for(wish: Wish, published: list[Results]) -> list[Results]:
    found = [results for results in published if results.build.release == wish.releases[0]]
    labelled = [results for results in found if results.build.flavor == wish.label]
    if wish.label and not labelled:
        builds = ", ".join(dict.fromkeys(str(results.build) for results in found))
        print(line(f"Using {builds} for +{wish.label}: none is published."), file=sys.stderr)
    return labelled or found


def _check(corpus: Corpus, spec: str | None, sources: tuple[str, ...]) -> int:
    published = [
        r for r in read_folder(shipped("reports")) if not sources or r.build.source in sources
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
