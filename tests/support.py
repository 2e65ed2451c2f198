"""Ways to run torchmatrix, and to make cases and results, that many tests share."""

import functools
import json
import subprocess
import sys
import textwrap
from pathlib import Path

from torchmatrix.builds.build import Build
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.search.indexing import index_of
from torchmatrix.corpus.search.ranking import Searcher, hits_of
from torchmatrix.probe.cases import Case
from torchmatrix.results.folder import published_releases
from torchmatrix.results.format import Results

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "torchmatrix"]

# The real builds that tests run on. They stay in the user's cache between runs.
OLDEST = "1.8.1"
NEWEST = str(max(published_releases(), default="2.16.0"))


def torchmatrix(*arguments, expect=0, **options):
    """Run the command line as a user does. Whatever happens, it must show no traceback."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def write_cases(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "import pytest\nimport torch\n\nfrom torchmatrix import case, remedy\n\n"
    path.write_text(header + textwrap.dedent(source), encoding="utf-8")
    return path


def cells(out):
    """What `matrix --out` stored: version -> case -> observation."""
    stored = (json.loads(path.read_bytes()) for path in sorted(Path(out).glob("results/*.json")))
    return {results["build"]["version"]: results["cases"] for results in stored}


def returned(*events, warnings=()):
    """An event is a name, or a name and its values."""
    pairs = [(event, {}) if isinstance(event, str) else event for event in events]
    observation = {"outcome": "returned", "events": [{"name": n, "values": v} for n, v in pairs]}
    return observation | {"warnings": [{"type": t, "text": text} for t, text in warnings]}


def raised(text, *events, type="RuntimeError"):
    return returned(*events) | {"outcome": "raised", "error": {"type": type, "text": text}}


def made_up_results(version, cases, *, device="cpu", **build):
    defaults = {"flavor": "cpu", "source": "index", "python": "3.11", "platform": "linux-x86_64"}
    return Results(build=Build(version=version, **defaults | build), device=device, cases=cases)


def made_up_findings(observations, *more_results, known=(), **case):
    """Findings for one case, `it`, from a map of versions to observations."""
    results = [made_up_results(version, {"it": seen}) for version, seen in observations.items()]
    corpus = Corpus({"it": Case("it", "Does it?", **case)}, {}, {})
    return Findings(corpus, [*results, *more_results], known)


@functools.lru_cache(maxsize=2)
def searcher_of(findings):
    return Searcher(index_of(findings))


def search(findings, text):
    return hits_of(searcher_of(findings).answer(text))
