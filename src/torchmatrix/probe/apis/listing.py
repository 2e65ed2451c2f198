"""`python -m torchmatrix.probe.apis.listing FILE` writes this build's rows to a JSON file."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchmatrix.probe.apis import lazy_names, modules, rows
from torchmatrix.probe.apis.calls import with_calls
from torchmatrix.probe.apis.instances import instance_rows
from torchmatrix.probe.apis.loading import loading_rows, unpickling_rows
from torchmatrix.probe.apis.names import Names
from torchmatrix.probe.apis.rows import Row

# Other namespaces of `torch.ops` are filled by whichever library is loaded.
_OPERATOR_NAMESPACES = ("aten", "prim", "quantized")


def list_build() -> dict[str, Row]:
    names, loading = Names(), {**loading_rows(), **unpickling_rows()}
    names.add_roots()
    # First as `import torch` leaves them, since importing the compiler replaces some functions.
    bare = {name: set(vars(module)) for name, module in _loaded().items()}
    for name, module in _loaded().items():
        names.add_variables(name, module)
    files = list(modules.module_files(Path(torch.__path__[0])))
    warned, displaced = modules.import_all(list(filter(modules.is_listed, files)))
    loaded = _loaded()
    for name, module in loaded.items():
        names.add_module(name, module)
    listing = names.listing
    for name, module in displaced.items():
        for attribute in vars(module).keys() - rows.BOOKKEEPING:
            listing.setdefault(f"{name}:{attribute}", Row(rows.ELSEWHERE))
    for name in sorted({*files, *filter(modules.is_ours, sys.modules)}):
        _add_importable(listing, name, warned.get(name))
        parent, _, last = name.rpartition(".")
        if parent in bare and last not in bare[parent] and not _is_served(loaded[parent], last):
            listing[f"{name}:"] = listing[f"{name}:"].with_facts(needs_import=True)
    with_calls(listing, names.callables)
    return {**listing, **instance_rows(names.classes), **loading, **_operator_rows()}


def _loaded() -> dict[str, Any]:
    """The modules to list, the shortest names first. One that has several goes by its own."""
    found = {
        name: module
        for name, module in sys.modules.copy().items()
        if modules.is_ours(name) and modules.is_listed(name) and _own_name(name) == name
    }
    return dict(sorted(found.items(), key=lambda pair: (pair[0].count("."), pair[0])))


def _own_name(name: str) -> str | None:
    module = sys.modules[name]
    if not isinstance(module, ModuleType):
        return None
    own = vars(module).get("__name__", name)
    return own if sys.modules.get(own) is module else name


def _add_importable(listing: dict[str, Row], name: str, warning: list[str] | None) -> None:
    own = _own_name(name) if name in sys.modules else None
    unread = (
        Row(rows.MODULE, own) if own and own != name else Row(rows.MODULE).with_facts(open=True)
    )
    listing[f"{name}:"] = listing.get(f"{name}:", unread).with_facts(warns=warning)


def _is_served(module: Any, name: str) -> bool:
    fallback = lazy_names.fallback_of(module)
    with contextlib.suppress(Exception):
        return bool(fallback and fallback(name))
    return False


def _operator_rows() -> dict[str, Row]:
    listing = {"torch:ops": Row(rows.MODULE, "torch.ops")}
    listing["torch.ops:"] = Row(rows.MODULE).with_facts(open=True)
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, name = schema.name.partition("::")
        if namespace in _OPERATOR_NAMESPACES:
            listing[f"torch.ops:{namespace}"] = Row(rows.MODULE, f"torch.ops.{namespace}")
            listing[f"torch.ops.{namespace}:"] = Row(rows.MODULE)
            listing[f"torch.ops.{namespace}:{name}"] = Row(rows.FUNCTION)
    return listing


if __name__ == "__main__":
    gc.disable()  # it would go over every syntax tree again and again
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    output = Path(sys.argv.pop())
    output.write_text(json.dumps({key: row.encoded() for key, row in list_build().items()}))
    os._exit(0)
