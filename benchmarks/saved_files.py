"""Hold what `check` says of saved files against `torch.load`: each build loads those of each."""

import argparse
import collections
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import Version

from torchmatrix.builds.selection import select_builds
from torchmatrix.changes.certainty import Certainty
from torchmatrix.changes.kinds import Kind
from torchmatrix.cli.selecting import BuildOptions, EngineOptions
from torchmatrix.corpus.apis.table import api_table
from torchmatrix.display.live import LiveProgress
from torchmatrix.probe.saved.contents import DAMAGED, contents_at
from torchmatrix.usercode.check.saved.objections import Options, is_tied_to_its_release, objections

SAMPLES = Path(__file__).with_name("saved_samples.py")
OPTIONS = {
    "default": Options(),
    "true": Options(weights_only=True),
    "false": Options(weights_only=False),
    "marked": Options(allowed=frozenset(["Namespace", "defaultdict", "History", "dtype"])),
}
RIGHT = ("fails, as was certain", "works, as was said")
WRONG = ("FAILS, UNFORESEEN", "WORKS, THOUGH CERTAIN TO FAIL")


def make(environment, root):
    (folder := root / environment.build.version).mkdir()
    subprocess.run([environment.python, SAMPLES, "make", folder], check=True)
    return "saved"


def outcomes(environment, root):
    """For each file and way of loading it: how the verdict fares, what that was, and the error."""
    loading = [environment.python, SAMPLES, "load", root]
    release = environment.build.version
    for path, way, error in json.loads(subprocess.check_output(loading)):
        contents = contents_at(path)
        found = objections(contents, OPTIONS[way], release, api_table())
        found = [one for one in found if one.kind is Kind.BREAKS]
        if contents.fault == DAMAGED or any(one.certainty is Certainty.CERTAIN for one in found):
            outcome = RIGHT[0] if error else WRONG[1]
        elif is_tied_to_its_release(contents) and Version(Path(path).parent.name) > Version(
            release
        ):
            outcome = f"{'fails' if error else 'works'}, and was said not to be checked"
        elif found:
            outcome = f"{'fails' if error else 'works'}, and failing was possible"
        else:
            outcome = WRONG[0] if error else RIGHT[1]
        where = f"{Path(path).relative_to(root)} on {release} ({way})"
        yield outcome, f"{where}: {[one.what for one in found]} {error or ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    BuildOptions.add_to(parser)
    EngineOptions.add_to(parser)
    options = parser.parse_args()
    results, failures = [], []
    with LiveProgress(assume_yes=options.yes) as progress, tempfile.TemporaryDirectory() as name:
        offers = select_builds(BuildOptions.read(vars(options)).request(), progress).offers
        engine, root = EngineOptions.read(vars(options)).engine(progress), Path(name)

        def load(environment):
            results.extend(outcomes(environment, root))
            return "loaded"

        for work in (lambda environment: make(environment, root), load):
            engine.run(offers, work, lambda *why: failures.append(why))
        files = len(list(root.glob("*/*")))
    wrong = [f"{outcome}: {text}" for outcome, text in sorted(results) if outcome in WRONG]
    print(*wrong, *failures, f"{files} files, {len(results)} loads", sep="\n")
    for outcome, number in collections.Counter(outcome for outcome, _ in results).most_common():
        print(f"{number:6} {outcome}")
    return bool(wrong or failures)


if __name__ == "__main__":
    sys.exit(main())
