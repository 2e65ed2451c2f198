"""What `torch.load` allows by default."""

from __future__ import annotations

import argparse
import io
import pickle
import sys
from typing import Any

import torch

from torchmatrix.probe.apis import rows
from torchmatrix.probe.apis.rows import Row
from torchmatrix.probe.saved.unpickling import unpickling_facts


def loading_rows() -> dict[str, Row]:
    """To be asked before other modules are imported, since some of them allow more."""
    unpickler = sys.modules.get("torch._weights_only_unpickler")
    if unpickler is None:
        return {}
    registered: Any = getattr(unpickler, "_get_user_allowed_globals", dict)()
    allowed = [*unpickler._get_allowed_globals(), *registered]
    return {
        f"{rows.LOADING}:": Row(rows.INSTANCE).with_facts(weights_only=_refuses_objects()),
        **{f"{rows.LOADING}:{name}": Row(rows.VALUE) for name in allowed},
    }


def unpickling_rows() -> dict[str, Row]:
    facts = unpickling_facts()
    needs = {name: Row(rows.VALUE, facts=own) for name, own in facts.pop("needs").items()}
    own = {f"{rows.UNPICKLING}:{name}": row for name, row in needs.items()}
    return {f"{rows.UNPICKLING}:": Row(rows.INSTANCE, facts=facts), **own}


def _refuses_objects() -> bool:
    file = io.BytesIO()
    torch.save(argparse.Namespace(), file)
    try:
        torch.load(io.BytesIO(file.getvalue()))
    except pickle.UnpicklingError:
        return True
    return False
