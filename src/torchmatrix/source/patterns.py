"""Python with holes, such as `isinstance($_, $this)`, and whether a node has that shape.

`$name` stands for any expression, and for the same one each time. `$_` binds nothing, and
`$_int`, `$_float`, `$_str` and `$_literal` stand for such a constant. `...` as a call's last
positional argument allows further arguments. A name that starts with `torch.` fits any alias of it.
"""

import ast
import functools
import re

from torchmatrix.source.names import full_name

Holes = dict[str, ast.AST]

HOLE = "\N{LATIN SMALL LETTER ESH}"  # stands for `$`: a letter to the parser, and just as long
_CONSTANTS = {"_int": int, "_float": float, "_str": str}


@functools.cache
def parse_pattern(text: str) -> ast.AST:
    """Raises SyntaxError unless it is one expression or one statement."""
    body = ast.parse(text.replace("$", HOLE)).body
    if len(body) != 1:
        raise SyntaxError("it must be one expression or one statement")
    return body[0].value if isinstance(body[0], ast.Expr) else body[0]


def holes_in(text: str) -> set[str]:
    return {name for name in re.findall(r"\$(\w+)", text) if not name.startswith("_")}


def hole_of(node: object) -> str | None:
    return node.id[1:] if isinstance(node, ast.Name) and node.id.startswith(HOLE) else None


def fit(pattern: str, node: ast.AST, holes: Holes) -> Holes | None:
    """`holes` with those that the pattern binds, or None if the node has another shape."""
    shape, found = parse_pattern(pattern), dict(holes)
    return found if _fits(shape, node, found) else None


def dotted(node: ast.AST) -> str | None:
    """`a.b.c`, if the node is written so."""
    if isinstance(node, ast.Attribute):
        return (holder := dotted(node.value)) and f"{holder}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _fits(shape: object, node: object, holes: Holes) -> bool:
    if name := hole_of(shape):
        return isinstance(node, ast.expr) and _fills(name, node, holes)
    if isinstance(shape, list):
        return (
            isinstance(node, list)
            and len(shape) == len(node)
            and all(_fits(*pair, holes) for pair in zip(shape, node, strict=True))
        )
    if not (isinstance(shape, ast.AST) and isinstance(node, ast.AST)):
        return type(shape) is type(node) and shape == node
    if (name := dotted(shape) or "").startswith("torch."):
        return full_name(node) == name
    if isinstance(shape, ast.List | ast.Tuple) and isinstance(node, ast.List | ast.Tuple):
        return _fits(shape.elts, node.elts, holes)
    if isinstance(shape, ast.Call) and isinstance(node, ast.Call):
        return _fits(shape.func, node.func, holes) and _arguments_fit(shape, node, holes)
    fields = (field for field in shape._fields if field not in ("ctx", "kind", "type_comment"))
    return type(shape) is type(node) and all(
        _fits(getattr(shape, field), getattr(node, field), holes) for field in fields
    )


def _arguments_fit(shape: ast.Call, call: ast.Call, holes: Holes) -> bool:
    wanted, given = shape.args, {keyword.arg: keyword.value for keyword in call.keywords}
    if wanted and getattr(wanted[-1], "value", None) is ...:
        placed = _fits(wanted[:-1], call.args[: len(wanted) - 1], holes)
    else:
        placed = len(shape.keywords) == len(given) and _fits(wanted, call.args, holes)
    return placed and all(_fits(one.value, given.get(one.arg), holes) for one in shape.keywords)


def _fills(name: str, node: ast.expr, holes: Holes) -> bool:
    if name.startswith("_"):
        signed = node.operand if isinstance(node, ast.UnaryOp) else node
        return name == "_" or (
            isinstance(signed, ast.Constant)
            and (name == "_literal" or type(signed.value) is _CONSTANTS[name])
        )
    known = holes.setdefault(name, node)
    return known is node or (name != "this" and ast.unparse(known) == ast.unparse(node))
