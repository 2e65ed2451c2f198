"""Tell the cases that need nothing of pytest but their arguments, which is nearly all of them."""

from __future__ import annotations

from typing import Any

import pytest

from torchmatrix.probe.recorder import Recorder


def plain_arguments(
    item: pytest.Function, device: str, parameters: dict[str, Any]
) -> dict[str, Any] | None:
    """What pytest would pass, or None if a mark or a fixture other than the probe's has a say."""
    if any(m.name != "parametrize" or m.kwargs.get("indirect") for m in item.iter_markers()):
        return None
    if any(_is_redefined(name, item) for name in ("observe", "device")):
        return None
    arguments = {"observe": Recorder(), "device": device, **parameters}
    return arguments if set(item.fixturenames) <= set(arguments) else None


def _is_redefined(fixture: str, item: pytest.Function) -> bool:
    # pytest has no public way to ask, and a fixture's name need not be that of its function.
    definitions = item._fixtureinfo.name2fixturedefs.get(fixture, ())
    return len(definitions) > 1
