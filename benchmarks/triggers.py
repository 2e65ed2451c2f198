"""Measure triggers on real builds. docs/contributing/triggers.md says what is asked of them."""

import argparse
import sys

from torchmatrix.builds.selection import select_builds
from torchmatrix.cli.selecting import BuildOptions, EngineOptions
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.measuring.trial_text import verdict_lines
from torchmatrix.corpus.measuring.triggers import TriggerTrial
from torchmatrix.corpus.triggers import load_triggers
from torchmatrix.display.live import LiveProgress
from torchmatrix.errors import TorchmatrixError


def places_of(declared):
    for one in declared:
        yield from (one.file.stem.removesuffix("_triggers"), one.file.parent.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="causes, stems or areas (default: all)")
    parser.add_argument("--words", action="store_true", help="show what each trigger says")
    parser.add_argument(
        "--all-cases", action="store_true", help="run every case under them, on every build"
    )
    BuildOptions.add_to(parser)
    EngineOptions.add_to(parser)
    options = parser.parse_args()
    triggers = load_triggers()
    causes = {}
    for name in options.names or [None]:
        chosen = [
            cause
            for cause, declared in triggers.by_cause.items()
            if triggers.can_detect(cause) and name in (None, cause, *places_of(declared))
        ]
        if not chosen:
            parser.error(f"{name} is no cause, stem or area that has a trigger")
        causes |= dict.fromkeys(chosen)
    with LiveProgress(assume_yes=options.yes) as progress:
        offers = select_builds(BuildOptions.read(vars(options)).request(), progress).offers
        engine = EngineOptions.read(vars(options)).engine(progress)
        trial = TriggerTrial(load_corpus(), triggers, causes)
        verdicts = trial.run(engine, offers, all_cases=options.all_cases)
    for text in verdict_lines(verdicts, causes, words=options.words, elsewhere=options.all_cases):
        print(text)
    return any(verdict.faults for verdict in verdicts.values())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TorchmatrixError as error:
        sys.exit(str(error))
