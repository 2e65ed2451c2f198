"""Warnings and errors, as the table stores them: when, of which category, and the message."""

from __future__ import annotations

import re
import sys

_LONGEST = 240


def notice(when: str, problem: BaseException) -> list[str]:
    message = re.sub(r"\s*\(Triggered internally at .*", "", " ".join(str(problem).split()))
    message = re.sub(r"0x[0-9a-f]{6,}", "0x...", message.replace(sys.prefix, "..."))
    if len(message) > _LONGEST:
        message = message[:_LONGEST].rpartition(" ")[0] + " ..."
    return [when, type(problem).__name__, message]


def is_deprecation(warning: BaseException) -> bool:
    """Other warnings tell of this machine, such as of a missing driver."""
    is_so_named = isinstance(warning, (DeprecationWarning, FutureWarning))
    return is_so_named or bool(re.search(r"(?i)deprecat|will be removed", str(warning)))
