"""A set of rewrites as a file's new bytes."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchmatrix.source.editing import imports
from torchmatrix.source.editing.documents import Document, Part, root_of_parts
from torchmatrix.source.editing.splices import Splice, spliced
from torchmatrix.source.names import bound_name


@dataclass(frozen=True)
class Rewrite:
    """What one edit does at one place."""

    part: int  # its index in the document
    splices: tuple[Splice, ...] = ()
    imports: frozenset[str] = frozenset()  # statements that it needs
    # Each imported name that goes, by its index in `aliases_in`, and the statement to replace it.
    aliases: tuple[tuple[int, str], ...] = ()

    def goes_with(self, other: "Rewrite") -> bool:
        own = dict(self.aliases)
        return all(own.get(index, new) == new for index, new in other.aliases) and (
            self.part != other.part
            or all(one.goes_with(theirs) for one in self.splices for theirs in other.splices)
        )


def rewritten(
    document: Document, groups: Sequence[Sequence[Rewrite]]
) -> tuple[bytes, list[Sequence[Rewrite]]]:
    """The new bytes, and the groups left out because they collide with an earlier one."""
    for checks_each in (False, True):  # the second is slow, and only needed if the first fails
        taken: dict[Rewrite, None] = {}
        left = []
        for group in groups:
            fits = all(one.goes_with(other) for one in group for other in taken)
            if fits and not (checks_each and _texts(document, [*taken, *group]) is None):
                taken |= dict.fromkeys(group)
            else:
                left.append(group)
        if texts := _texts(document, list(taken)):
            return document.encoded(texts), left
    return document.content, left


def _texts(document: Document, rewrites: Sequence[Rewrite]) -> list[str] | None:
    """None if the result would not parse."""
    if not rewrites:
        return [part.text for part in document.parts]
    splices = [
        [splice for one in rewrites if one.part == index for splice in one.splices]
        for index in range(len(document.parts))
    ]
    if not (parts := _applied(document, document.parts, splices)):
        return None
    replaced = _replaced_aliases(document, root_of_parts(parts), rewrites)
    needed = {statement for one in rewrites for statement in one.imports}
    first = min((one.part for one in rewrites if one.imports), default=None)
    splices = []
    for index, own in enumerate(imports.by_part(parts, replaced)):
        splices.append(list(imports.with_aliases_replaced(parts[index], own)))
        if index == first:
            splices[-1].append(imports.with_imports(parts[index], needed))
    parts = _applied(document, parts, splices)
    return [part.text for part in parts] if parts else None


def _applied(
    document: Document, parts: list[Part], splices: Sequence[Sequence[Splice]]
) -> list[Part] | None:
    if not any(splices):
        return parts
    new = document.parsed([spliced(p.text, own) for p, own in zip(parts, splices, strict=True)])
    is_broken = any(old.tree and not now.tree for old, now in zip(parts, new, strict=True))
    return None if is_broken else new


def _replaced_aliases(
    document: Document, root: ast.AST, rewrites: Iterable[Rewrite]
) -> dict[ast.alias, str]:
    """Those that a rewrite names, and torch's that no code needs any more."""
    aliases, replaced = imports.aliases_in(root), {}
    # Other files import from a package, and cells that are yet to be written use a notebook's.
    if not (document.is_notebook or document.path.name == "__init__.py"):
        unused = imports.names_read_in(document.root) - imports.names_read_in(root)
        replaced = {a: "" for a in aliases if bound_name(a) in unused and imports.is_torchs(a)}
    return replaced | {aliases[index]: new for one in rewrites for index, new in one.aliases}
