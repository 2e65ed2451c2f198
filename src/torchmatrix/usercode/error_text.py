"""Shorten an error and keep its useful part."""

import re

from torchmatrix.masking import masked
from torchmatrix.probe.equality import tidy

_LONGEST = 500
_SENTENCE_END = re.compile(r"(?<=[a-z\d)\]`'\"!]{2})\. +|\s*\n\s*")
# Sentences that give a fact of this failure, where the others give advice.
_FACT = re.compile(
    r"(?i)(?:error|exception): |mismatch|expected|missing key|difference|\bgot\b|^(?:assert|E )"
)


def essence(text: str, prefix: str = "") -> str:
    """The first sentence, and the later ones that give facts. `prefix` goes before any text."""
    first, *others = map(tidy, _SENTENCE_END.split(masked(text).strip()))
    facts = list(dict.fromkeys(filter(_FACT.search, others)))
    # In a nested error, such as one from a loader's worker, the cause comes last.
    chosen = ". ".join(part.rstrip(".") for part in [first, *facts[:-1][:2], *facts[-1:]])
    if len(chosen) > _LONGEST:
        chosen = f"{chosen[: _LONGEST // 2]} [...] {chosen[-_LONGEST // 2 :]}"
    return prefix + chosen if chosen else ""
