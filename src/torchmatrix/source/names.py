"""What a name stands for, through scopes, imports and aliases."""

import ast
import functools
from collections import defaultdict

from torchmatrix.source.trees import Function, ancestry, parent_of, root_of

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_MOST_ALIASES = 8  # `a = b` and `b = a` lead nowhere


def bindings_of(name: ast.Name) -> list[ast.AST]:
    """Each target, parameter, import and definition that gives this variable a value."""
    scope = scope_of(name)
    for outer in ancestry(scope):
        is_visible = outer is scope or not isinstance(outer, ast.ClassDef)
        if is_visible and (found := bindings_in(outer, name.id)):
            return found
    return []


def bindings_in(scope: ast.AST, name: str) -> list[ast.AST]:
    return _bindings(root_of(scope)).get((scope, name), [])


def scope_of(node: ast.AST) -> ast.AST:
    _, *around = ancestry(node)
    scopes = (one for one in around if isinstance(one, Function | Comprehension | ast.ClassDef))
    return next(scopes, root_of(node))


def bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None)


def assigned_to(target: ast.AST) -> ast.expr | None:
    """The value in `target = value`."""
    parent = parent_of(target)
    is_plain = isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr)
    return getattr(parent, "value", None) if is_plain else None


def origin_of(node: ast.AST) -> ast.AST:
    """The expression that a variable was given, if it is given only one. Otherwise the node."""
    for _ in range(_MOST_ALIASES):
        bindings = bindings_of(node) if isinstance(node, ast.Name) else []
        if len(bindings) != 1 or not (value := assigned_to(bindings[0])):
            break
        node = value
    return node


def imported_name(alias: ast.alias) -> str:
    """What the import binds. A relative one starts with its dots."""
    statement = parent_of(alias)
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + ".".join(filter(None, [statement.module, alias.name]))
    return alias.name if alias.asname else alias.name.partition(".")[0]


def full_name(node: ast.AST, depth: int = 0) -> str | None:
    """`torch.nn.functional.relu` for `F.relu`, and `float` for the builtin."""
    match origin_of(node):
        case ast.alias() as alias:
            return imported_name(alias)
        case ast.Attribute(value, attribute) if depth < _MOST_ALIASES:
            holder = full_name(value, depth + 1)
            return holder and f"{holder}.{attribute}"
        case ast.Name() as name:
            meanings = {isinstance(b, ast.alias) and imported_name(b) for b in bindings_of(name)}
            return (meanings.pop() or None) if len(meanings) == 1 else None if meanings else name.id
    return None


def last_name(node: ast.AST | None) -> str:
    """`relu` for `F.relu`, for `x.relu`, for any alias of these, and for a call of one."""
    match node:
        case ast.Call():
            node = node.func
        case None:
            return ""
    origin = origin_of(node)
    written = getattr(origin, "attr", None) or getattr(node, "id", "")
    return (full_name(node) or written).rpartition(".")[2]


def is_same(first: ast.AST, second: ast.AST) -> bool:
    """Whether both are written alike, and start from the same variable."""
    match first, second:
        case ast.Name() as one, ast.Name() as other:
            return one.id == other.id and bindings_of(one) == bindings_of(other)
        case ast.Attribute() as one, ast.Attribute() as other:
            return one.attr == other.attr and is_same(one.value, other.value)
        case ast.Subscript() as one, ast.Subscript() as other:
            return ast.dump(one.slice) == ast.dump(other.slice) and is_same(one.value, other.value)
    return False


@functools.lru_cache(maxsize=256)
def _bindings(root: ast.AST) -> dict[tuple[ast.AST, str], list[ast.AST]]:
    nodes, found = list(ast.walk(root)), defaultdict(list)
    declared = {
        (scope_of(node), name): root if isinstance(node, ast.Global) else scope_of(scope_of(node))
        for node in nodes
        if isinstance(node, ast.Global | ast.Nonlocal)
        for name in node.names
    }
    for node in nodes:
        if name := bound_name(node):
            scope = scope_of(node)
            found[declared.get((scope, name), scope), name].append(node)
    return dict(found)
