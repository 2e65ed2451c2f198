"""Fill a template such as `torch.linalg.solve($A, $input)` with the user's own text."""

import ast
import builtins
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from torchmatrix.source.editing.documents import CannotEdit, Part
from torchmatrix.source.editing.imports import spelled, visible_bindings
from torchmatrix.source.editing.layout import Pieces
from torchmatrix.source.editing.splices import Kept, Room, fitted, room_of
from torchmatrix.source.patterns import HOLE, Holes, dotted, hole_of, parse_pattern
from torchmatrix.source.trees import parent_of

_REPEATABLE = ast.Name | ast.Constant | ast.Attribute | ast.Subscript | ast.Slice | ast.Tuple
_MODULES = {"torch", *sys.stdlib_module_names}


@dataclass
class Filler:
    """Fills templates for one place, and notes the imports that they need."""

    part: Part
    at: ast.AST
    holes: Holes
    changing: Collection[str] = ()  # holes whose own text the edit replaces
    imports: set[str] = field(default_factory=set)
    used: Counter[str] = field(default_factory=Counter)

    def fill(self, template: str, own: str = "") -> Pieces:
        """A hole that is changing keeps its old text, except in its `own` new value."""
        if self.part.prefers_single_quotes and "'" not in template:
            template = template.replace('"', "'")
        shape = parse_pattern(template)
        text = Part(template.replace("$", HOLE), shape)
        pieces: list[str | Kept] = []
        done = 0
        for node, piece in sorted(
            self._pieces(shape, None, own), key=lambda one: text.span(one[0])
        ):
            start, end = text.span(node)
            pieces += [text.text[done:start], piece]
            done = end
        return (*pieces, text.text[done:])

    def fill_argument(self, template: str) -> Pieces:
        pieces = list(self.fill(f"_({template})"))
        pieces[0] = str(pieces[0]).removeprefix("_(")
        pieces[-1] = str(pieces[-1]).removesuffix(")")
        return tuple(pieces)

    def check_repeats(self, staying: set[str]) -> None:
        """`staying` are the holes whose own text remains beside the new code."""
        for name, times in self.used.items():
            node = self.holes[name]
            if times + (name in staying) > 1 and not _is_repeatable(node):
                raise CannotEdit(
                    f"It would compute `{_short(node)}` twice; give that a name first."
                )

    def _pieces(
        self, node: ast.AST, parent: ast.AST | None, own: str
    ) -> Iterator[tuple[ast.AST, str | Kept]]:
        name = dotted(node) or ""
        if hole := hole_of(node):
            piece = self._hole(hole, room_of(node, parent) if parent else Room.TEXT)
            if isinstance(piece, Kept) and hole in self.changing and hole != own:
                piece = fitted(self.part.text[piece.start : piece.end], piece.room)
            yield node, piece
        elif is_name_in_module(name):
            text, needed = spelled(name, self.at)
            self.imports.update(filter(None, [needed]))
            yield node, text
        elif hasattr(builtins, name) and visible_bindings(name, self.at):
            raise CannotEdit(f"It needs `{name}`, and the file uses that name for something else.")
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._pieces(child, node, own)

    def _hole(self, name: str, room: Room) -> str | Kept:
        if name not in self.holes:
            raise CannotEdit(f"The call does not show its `{name}`.")
        node = self.holes[name]
        self.used[name] += 1
        is_default = parent_of(node) is None
        return ast.unparse(node) if is_default else Kept(*self.part.span(node), room)


def is_name_in_module(text: str) -> bool:
    """Whether it is a dotted name in torch or in the standard library."""
    first, *rest = text.split(".")
    return first in _MODULES and bool(rest) and all(map(str.isidentifier, rest))


def _is_repeatable(node: ast.AST) -> bool:
    inner = (one for one in ast.walk(node) if isinstance(one, ast.expr))
    return all(isinstance(one, _REPEATABLE | ast.UnaryOp | ast.BinOp) for one in inner)


def _short(node: ast.AST) -> str:
    text = ast.unparse(node)
    return text if len(text) <= 40 else f"{text[:37]}..."
