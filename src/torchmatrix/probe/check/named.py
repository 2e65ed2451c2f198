"""The triggers that a rule stands for, because its cause goes by a name alone."""

from __future__ import annotations

from typing import Any, Collection, Sequence

from torchmatrix.probe.check.marks import Listener
from torchmatrix.probe.intercept.call import Call

_VERBS = {"import": "imports", "read": "uses", "": "calls"}


def named_listeners(named: Sequence[Any], causes: Collection[str]) -> list[Listener]:
    """Each of `named` is a cause, the id of its rule, and the names to watch."""
    return [_listener(cause, rule, calls) for cause, rule, calls in named if cause in causes]


def _listener(cause: str, rule: str, calls: Sequence[str]) -> Listener:
    def is_used(call: Call) -> str | None:
        how, _, name = call.name.rpartition(" ")
        return None if call.is_torchs else f"it {_VERBS[how]} `{name}`"

    is_used.__name__ = rule
    return Listener(cause, calls, is_used)
