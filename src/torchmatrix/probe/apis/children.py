"""Run steps that may abort the process, hang or change torch's state, in a forked child."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import tempfile
from typing import Any, Callable, Mapping

_PATIENCE = 60  # seconds for one step, most of which take a millisecond


def in_child(steps: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """What each step returned, unless that is None, it failed, or the system cannot fork."""
    answers: dict[str, Any] = {}
    left = list(steps) if hasattr(os, "fork") else []
    while left:
        with tempfile.TemporaryFile(buffering=0) as journal:
            child = os.fork()
            if not child:
                try:
                    for name in left:
                        signal.alarm(_PATIENCE)
                        answer = None
                        with contextlib.suppress(Exception):
                            answer = steps[name]()
                        journal.write(json.dumps(answer).encode() + b"\n")
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            journal.seek(0)
            lines = journal.read().splitlines()
        answers.update(zip(left, map(json.loads, lines)))
        left = left[len(lines) + 1 :]
    return {name: answer for name, answer in answers.items() if answer is not None}
