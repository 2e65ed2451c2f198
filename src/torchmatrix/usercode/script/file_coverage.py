"""What was not compared of the files that a script's runs wrote."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from torchmatrix.changes.coverage import Coverage, Omission
from torchmatrix.text import at_most
from torchmatrix.usercode.runs.comparison import FILES, Rules
from torchmatrix.usercode.script.history import ScriptHistory

_MOST_NAMED = 3
_WAY_OUT = "--ignore-file GLOB leaves a file out"


def add_files(coverage: Coverage, histories: Sequence[ScriptHistory], rules: Rules) -> None:
    files = rules.files
    runs = [run for history in histories for run in history.series.measured]
    pairs = [pair for history in histories for pair in pairwise(history.series.measured)]
    coverage.holes += _omission(
        (name for pair in pairs for name in files.unread(*pair)),
        f"the bytes differ between builds, and cannot be read as text or values; {_WAY_OUT}",
    )
    for name, varying in files.varying.items():
        for build, example in list(varying.results.items())[:1]:
            reason = f"non-deterministic: two runs on {build.version} write {example}; {_WAY_OUT}"
            coverage.holes.append(Omission(f"part of {name}", reason))
    if noise := sorted(rules.noise[FILES]):
        coverage.left_out.append(Omission(f"each {', '.join(noise)} in files", "noise"))
    coverage.left_out += [
        *_omission(
            (name for name, varying in files.varying.items() if varying.has_other_bytes),
            "the bytes vary from run to run",
        ),
        *_omission(files.names.stray, "not every run on a build writes such a file"),
        *_omission(
            (name for pair in pairs for name in files.sampled(*pair)),
            "too large, so evenly spaced values stand for them",
            "some values in ",
        ),
        *_omission(
            (repr(pattern) for run in runs for pattern in run.ignored_files),
            "--ignore-file",
            "files that match ",
        ),
    ]


def _omission(names: Iterable[str], reason: str, start: str = "") -> list[Omission]:
    named = ", ".join(at_most(sorted(set(names)), _MOST_NAMED))
    return [Omission(start + named, reason)] if named else []
