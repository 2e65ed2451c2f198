"""New text for a span, which may keep pieces of the old, with the edits inside those.

In `f(g(x))`, one splice can turn `f(...)` into `[Kept(2, 6), ".f()"]` while another replaces `g`.
The first keeps the span in which the second lies, so the result is `h(x).f()`.
"""

import ast
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from torchmatrix.source.trees import parent_of

_PRIMARY = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List | ast.Dict | ast.Set
_LOOSEST = ast.IfExp | ast.Lambda | ast.NamedExpr | ast.Yield | ast.YieldFrom


class Room(IntEnum):
    """What a place takes without parentheses."""

    TEXT = 0  # it is no expression
    ANY = 1
    BRANCH = 2  # of `a if b else c`
    OPERAND = 3
    PRIMARY = 4  # before a dot or a bracket


class Kept(NamedTuple):
    """A piece of the old text."""

    start: int
    end: int
    room: Room = Room.TEXT


@dataclass(frozen=True)
class Splice:
    """Of two on one span, that of less `depth` lies outside."""

    start: int
    end: int
    pieces: tuple[str | Kept, ...] = ()
    depth: int = field(default=0, compare=False)
    room: Room = Room.TEXT
    origin: int = 0  # equal splices are made once, so this tells apart those of two edits

    @property
    def kept(self) -> list[Kept]:
        return [piece for piece in self.pieces if isinstance(piece, Kept)]

    @property
    def order(self) -> tuple[int, int, int, bool]:
        is_wrapper = any(_holds(kept, self) for kept in self.kept)
        return self.start, -self.end, self.depth, not is_wrapper

    def goes_with(self, other: "Splice") -> bool:
        """Whether they lie apart, or the outer one keeps the inner one whole or not at all."""
        if self == other or not _overlap(self, other):
            return True
        outer, inner = sorted([self, other], key=lambda splice: splice.order)
        touched = [kept for kept in outer.kept if _overlap(kept, inner)]
        is_rival = not touched and _holds(inner, outer)
        return _holds(outer, inner) and not is_rival and all(_holds(k, inner) for k in touched)


def room_of(node: ast.AST, parent: ast.AST | None = None) -> Room:
    match parent or parent_of(node):
        case ast.Attribute() | ast.Await() | ast.Starred():
            return Room.PRIMARY
        case ast.Call(func=held) | ast.Subscript(value=held) if held is node:
            return Room.PRIMARY
        case ast.BinOp(op=ast.Pow()):
            return Room.PRIMARY
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.BoolOp():
            return Room.OPERAND
        case ast.IfExp() | ast.comprehension() | ast.keyword(arg=None):
            return Room.BRANCH
    return Room.ANY


def spliced(text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
    whole = Kept(start, len(text) if end is None else end)
    return _render(text, whole, sorted(dict.fromkeys(splices), key=lambda one: one.order))


def _render(text: str, span: Kept, ordered: Sequence[Splice]) -> str:
    inside = [splice for splice in ordered if _holds(span, splice)]
    pieces, done = [], span.start
    for index, splice in enumerate(inside):
        if splice.start >= done:
            rest = inside[index + 1 :] if splice.kept else []
            new = (p if isinstance(p, str) else _render(text, p, rest) for p in splice.pieces)
            pieces += [text[done : splice.start], fitted("".join(new), splice.room)]
            done = splice.end
    return fitted("".join([*pieces, text[done : span.end]]), span.room)


def fitted(code: str, room: Room) -> str:
    if room is Room.TEXT:
        return code
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the user's escape sequences
            node = ast.parse(code, mode="eval").body
    except SyntaxError:  # it runs over several lines, within brackets that it has left
        return f"({code})"
    is_enclosed = code.startswith("(") and (node.col_offset > 0 or node.lineno > 1)
    if isinstance(node, ast.Tuple | ast.GeneratorExp):
        is_enclosed = code.startswith("(") and code.endswith(")")
    signed = node.operand if isinstance(node, ast.UnaryOp) and code.startswith("-") else node
    fits = {
        Room.ANY: not isinstance(node, ast.Tuple),
        Room.BRANCH: not isinstance(node, _LOOSEST | ast.Tuple),
        Room.OPERAND: isinstance(signed, _PRIMARY | ast.Constant),
        Room.PRIMARY: isinstance(node, _PRIMARY),
    }
    return code if is_enclosed or fits[room] else f"({code})"


def _holds(outer: Kept | Splice, inner: Kept | Splice) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _overlap(one: Kept | Splice, other: Kept | Splice) -> bool:
    return one.start < other.end and other.start < one.end
