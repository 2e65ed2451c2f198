"""What the host tells each process of a user's program. usercode/launch/launcher.py writes it."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

WATCH_VARIABLE = "TORCHMATRIX_WATCH"
EAGER_VARIABLE = "TORCH_COMPILE_DISABLE"  # `torch.compile` wraps a model, but compiles nothing
# While this file lies beside a trace's record, the leader may still add to that record.
STILL_LEADING = "still-leading"
OUTCOME_MARK = "outcome of "  # begins each line of probe/outcome_lines.py


@functools.lru_cache(maxsize=None)
def run_settings() -> dict[str, Any]:
    """Read once, as Python starts, since the program may clear its variables."""
    return dict(json.loads(os.environ.get(WATCH_VARIABLE, "{}")))
