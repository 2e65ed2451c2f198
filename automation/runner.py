"""What a step hands to the runner, and to the jobs after it."""

import json
import os
from pathlib import Path

from torchmatrix.display.markdown import LARGEST_SUMMARY, cut

PLAN = Path("run/plan/plan.json")
SHARDS = Path("run/shards")
TABLES = [Path("run/apis"), Path("run/rules")]  # what `publish --apis` left in reports/
SWEEP = Path("run/sweep/table.json")
SITE = Path("run/site")
OUTBOX = Path("run/outbox/outbox.json")


def set_output(name: str, value: bool | list[int]) -> None:
    """No text, so that nothing from results can reach an expression or a shell."""
    _append("GITHUB_OUTPUT", f"{name}={json.dumps(value)}\n")


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", cut(f"{markdown}\n", LARGEST_SUMMARY))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.write(text)
    else:
        print(text.rstrip())
