"""The last names of the members of classes, and of the attributes of instances, that change.

A scan asks about no other, which spares it most of a file's attributes.
"""

from collections.abc import Iterable, Iterator

from torchmatrix.corpus.apis.sheets import Listing, Sheet
from torchmatrix.probe.apis import rows


def changing_within(sheet: Sheet) -> set[str]:
    lines = list(sheet.lines("torch."))
    modules = {key for key, runs in lines if all(not row or _is_module(row) for _, row in runs)}
    changing = (key for key, runs in lines if len(runs) > 1 or runs[0][0] > 0)
    return set(_members(changing, modules))


def changing_between(old: Listing, new: Listing) -> set[str]:
    modules = {key for key, row in new.items() if _is_module(row)}
    return set(_members((key for key in {*old, *new} if old.get(key) != new.get(key)), modules))


def _is_module(row: str) -> bool:
    return row.startswith(f'"{rows.MODULE}"')


def _members(keys: Iterable[str], modules: set[str]) -> Iterator[str]:
    for scope, _, name in (key.partition(":") for key in keys):
        if name.isidentifier() and f"{scope}:" not in modules:
            yield name
