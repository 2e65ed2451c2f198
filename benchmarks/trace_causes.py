"""How often `run --trace` names the right call, on silent changes of the corpus as plain scripts.

A call is *named* if it, or the line that it is reported at, has one of the APIs that the case
declares. The changes are drawn by a seed from those between neighbours among the given releases.
To save time, each build's one plain run also stands for its repeat, since cases are deterministic.
"""

import argparse
import contextlib
import copy
import io
import json
import os
import random
import re
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock

from torchmatrix.changes.kinds import Kind
from torchmatrix.cli.main import main as torchmatrix
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.diff import fill_diff, find_ends
from torchmatrix.corpus.export import case_script
from torchmatrix.corpus.findings import Findings
from torchmatrix.files import shipped
from torchmatrix.probe.cases import Case
from torchmatrix.results.folder import read_folder
from torchmatrix.usercode.runs import script_runner

RELEASES = "1.8,1.9,1.10,1.12,1.13,2.0,2.1,2.4,2.8,2.16"
_PREFIX = "case_"


def silent_changes(releases: list[str]) -> list[tuple[Case, str]]:
    """Each with the two releases to run it on."""
    findings = Findings(load_corpus(), read_folder(shipped("reports")))
    return [
        (change.case, f"{old},{new}")
        for old, new in pairwise(releases)
        for change in fill_diff(findings, find_ends(findings, old, new)).changes
        if change.kind is Kind.SILENT and not change.case.library
    ]


def traced(case: Case, releases: str) -> tuple[str, list[dict[str, Any]]]:
    source = case_script(case)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
        os.chdir(folder)
        name = f"{Path(folder).name}.py"  # a name's text is read once in a process
        Path(name).write_text(source, encoding="utf-8")
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(io.StringIO()) as errors,
            _without_repeats(),
        ):
            torchmatrix(["run", "--trace", "--json", "--no-scratch", name, "--torch", releases])
        os.chdir(Path(folder).parent)
    if not output.getvalue():
        raise SystemExit(errors.getvalue())
    changes = json.loads(output.getvalue())["changes"]
    return source, [change["divergence"] for change in changes if change["divergence"]]


def _without_repeats() -> contextlib.AbstractContextManager[Any]:
    run, plain = script_runner.run_to_an_exit, {}

    def once(script: Any, launcher: Any, engine: Any, recording: Any = None) -> Any:
        if recording:
            return run(script, launcher, engine, recording)
        build = launcher.environment.build
        if build not in plain:
            plain[build] = run(script, launcher, engine)
        return copy.copy(plain[build])

    return mock.patch.object(script_runner, "run_to_an_exit", once)


def verdict(case: Case, source: str, divergences: list[dict[str, Any]]) -> tuple[str, bool]:
    """With whether the call that is named has a reproducer."""
    wanted = {_word(api) for api in case.apis}
    for found in sorted(divergences, key=lambda one: one["suspect"]):
        sites = filter(None, [found, found["set_up_by"]])
        texts = [f"{site['call']} {_line_at(site['at'], source)}" for site in sites if site["at"]]
        if found["call"] and wanted & set(map(_word, re.findall(r"\w+", " ".join(texts)))):
            return "named as a suspect" if found["suspect"] else "named", bool(found["reproducer"])
    return "another call" if any(found["call"] for found in divergences) else "no call", False


def _line_at(place: str, source: str) -> str:
    file, _, line = place.rpartition(":")
    return source.split("\n")[int(line) - 1] if file.startswith(_PREFIX) else ""


def _word(name: str) -> str:
    return name.rpartition(".")[2].lower().replace("_", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default=RELEASES, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scripts", type=int, default=40)
    parser.add_argument("-k", default="", metavar="REGEX", help="of those drawn, only these ids")
    given = parser.parse_args()
    pool, totals = silent_changes(given.torch.split(",")), Counter[str]()
    drawn = random.Random(given.seed).sample(pool, given.scripts)
    chosen = [(case, releases) for case, releases in drawn if re.search(given.k, case.id)]
    reproduced = 0
    for case, releases in chosen:
        source, divergences = traced(case, releases)
        result, has_reproducer = verdict(case, source, divergences)
        totals[result] += 1
        reproduced += has_reproducer
        result += ", reproduced" if has_reproducer else ""
        calls = "; ".join(f"{found['call']} ({found['aspect']})" for found in divergences)
        print(f"{result:30} {releases:10} {case.id}: {calls}", flush=True)
    print(f"Of {len(chosen)} drawn from {len(pool)}:", dict(totals.most_common()))
    count = len(chosen) or 1
    print(f"Named: {totals['named'] / count:.0%}. With a reproducer: {reproduced / count:.0%}.")


if __name__ == "__main__":
    main()
