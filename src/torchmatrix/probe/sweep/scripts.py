"""Run the script of an example as a user would, and say what it printed or where it failed."""

from __future__ import annotations

import ctypes
import json
import re
import sys
import traceback
import warnings
from typing import Any, Collection

import torch

from torchmatrix.probe.recorder import without_places
from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.summary import summary_of

_FILE = "<script>"
_LONGEST_ERROR = 240
_M_PERTURB = -6
# Only glibc has it.
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
_MISSING_NAME = re.compile(r"(module 'torch[\w.]*'|'Tensor' object) has no attribute '[a-zA-Z]")


def run_script(script: str, decisive: Collection[int], seed: int) -> str:
    """Its answer, as JSON. An error outside the `decisive` lines says nothing about the call."""
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float32)
    torch.set_printoptions(profile="default")
    unused = torch.default_generator.manual_seed(0).get_state()
    torch.default_generator.manual_seed(seed)
    if _mallopt:  # with another seed, memory that torch leaves uninitialised holds other bytes
        _mallopt(_M_PERTURB, 0x55 * seed)
    printed: list[Any] = []
    try:
        exec(compile(script, _FILE, "exec"), {"print": lambda *values: printed.extend(values)})
        answer = {"state": _state_of(printed), **summary_of(printed)}
        answer["first"] = " ".join(map(str, printed))
    except Exception as error:
        answer = _failure(error, script, decisive)
    has_drawn = not seed and not torch.equal(unused, torch.get_rng_state())
    return json.dumps({**answer, "drawn": has_drawn})


def _state_of(printed: list[Any]) -> str:
    if len(printed) == 3 and isinstance(printed[1], str) and printed[1] == words.UNDISTURBED:
        return words.WORKS if torch.allclose(*printed[::2], equal_nan=True) else words.WRONG
    return words.WORKS


def _failure(error: Exception, script: str, decisive: Collection[int]) -> dict[str, Any]:
    frames = traceback.walk_tb(error.__traceback__)
    line = next((line for frame, line in frames if frame.f_code.co_filename == _FILE), 0)
    text = without_places(" ".join(str(error).split())[: 2 * _LONGEST_ERROR])
    cut = text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR].rpartition(' ')[0]} ..."
    if _MISSING_NAME.match(text):
        return {"state": words.UNAVAILABLE, "error": words.MISSING_NAME}
    if line not in decisive:
        return {"state": words.UNAVAILABLE}
    state = words.REFUSED if ".add_(" in script.splitlines()[line - 1] else words.RAISES
    return {"state": state, "error": f"{type(error).__name__}: {cut}"}
