"""Measure edits on real builds. docs/contributing/rules.md says what is asked of them."""

import argparse
import difflib
import sys

from torchmatrix.builds.selection import select_builds
from torchmatrix.cli.selecting import BuildOptions, EngineOptions
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.export import case_code
from torchmatrix.corpus.measuring.edits import EditMeasurement, applications
from torchmatrix.corpus.rules.book import load_rules
from torchmatrix.corpus.rules.evidence import read_forms
from torchmatrix.corpus.rules.indexing import publish_index
from torchmatrix.display.live import LiveProgress
from torchmatrix.errors import TorchmatrixError
from torchmatrix.results.folder import folder_to_publish_in


def show_edits(corpus, causes):
    for one in applications(corpus, read_forms()):
        if one.rule.cause in causes:
            sides = case_code(one.edited.case).splitlines(), one.edited.code.splitlines()
            print(f"{one.rule.id} on {one.edited.case}")
            print(*(line for line in difflib.ndiff(*sides) if line[0] in "+-"), sep="\n")


def show_tracks(causes):
    """One letter for each release. Equal letters are equal results, and `-` is a failure."""
    rules = load_rules()
    for rule in rules.index.rules:
        for number, trials in enumerate(rules.index.trials.get(rule.id, []), start=1):
            for trial in trials if rule.cause in causes else ():
                print(f"{rule.id}, edit {number}, on {trial.case}")
                print(f"  written {trial.written}  warnings {trial.written_warnings}")
                print(f"  edited  {trial.edited}  warnings {trial.edited_warnings}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("causes", nargs="*", help="measure and show only these (default: all)")
    BuildOptions.add_to(parser)
    EngineOptions.add_to(parser)
    options = parser.parse_args()
    corpus = load_corpus()
    if unknown := set(options.causes) - corpus.causes.keys():
        parser.error(f"{min(unknown)} is no cause")
    with LiveProgress(assume_yes=options.yes) as progress:
        offers = select_builds(BuildOptions.read(vars(options)).request(), progress).offers
        engine = EngineOptions.read(vars(options)).engine(progress)
        faults = EditMeasurement(corpus, folder_to_publish_in(), options.causes).run(engine, offers)
    publish_index(folder_to_publish_in())
    if options.causes:
        show_edits(corpus, options.causes)
        show_tracks(options.causes)
    print(*(f"Not measured: {fault}" for fault in faults), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TorchmatrixError as error:
        sys.exit(str(error))
