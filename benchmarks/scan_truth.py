"""Runs inside a real build, on Python 3.8 or later, and answers from torch itself.

It reads {"names": [...], "calls": [[name, positional, keywords], ...], "snippets": [...]}.
"""

import importlib
import inspect
import json
import sys
import warnings

import torch


def resolve(name):
    """The object, and how many parts of its name exist."""
    parts, found = name.split("."), torch
    for depth in range(1, len(parts)):
        try:
            found = getattr(found, parts[depth])
        except (AttributeError, RuntimeError):  # an old `torch.ops` raises the second
            try:
                found = importlib.import_module(".".join(parts[: depth + 1]))
            except Exception:
                return None, depth
    return found, len(parts)


def binds(name, positional, keywords):
    try:
        signature = inspect.signature(resolve(name)[0])
    except (TypeError, ValueError):
        return None
    try:
        return bool(signature.bind_partial(*range(positional), **dict.fromkeys(keywords)) or True)
    except TypeError:
        return False


def outcome(snippet):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(snippet, {"torch": torch, "x": torch.eye(2, requires_grad=True)})
        except Exception:
            return "raises"
    return "warns" if caught else "works"


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    answers = {"snippets": list(map(outcome, asked["snippets"]))}  # some warn only once
    warnings.simplefilter("ignore")
    answers["names"] = [resolve(name)[1] for name in asked["names"]]
    answers["calls"] = [binds(*call) for call in asked["calls"]]
    print(json.dumps(answers))
