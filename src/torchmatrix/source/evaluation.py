"""Evaluate the program's tests as Python would on another torch, without running its code."""

import ast
import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from torchmatrix.source.names import (
    assigned_to,
    bindings_in,
    bindings_of,
    imported_name,
    is_same,
    scope_of,
)
from torchmatrix.source.trees import ancestry, parent_of, path_of, position_of, tree_of
from torchmatrix.source.versions import LooseVersion, TorchVersion, version_attribute

Locals = Mapping[str, Any]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind for kind in (int, float, str, bool, tuple, list, len, any, all)},
    **dict.fromkeys(["Version", "parse", "parse_version"], Version),
    "LooseVersion": LooseVersion,
    "TorchVersion": TorchVersion,
}
_HOLDERS = {"", "packaging", "pkg_resources", "setuptools", "distutils", "looseversion", "torch"}
_OF_TEXT = {"split", "rsplit", "partition", "startswith", "endswith", "replace", "strip", "join"}
_OF_VERSION = {"major", "minor", "micro", "release", "base_version", "public", "is_prerelease"}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_},
    **{ast.IsNot: operator.is_not, ast.Add: operator.add},
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Mult: lambda left, right: (left + 0) * (right + 0),  # numbers only, so nothing grows
}


@dataclass(frozen=True)
class Target:
    """What was measured of the release that the program is to run on."""

    version: str
    # For `torch.amp.autocast`, `torch.load(mmap)`, or `.name` of the finding's own object.
    has: Callable[[str], bool | None] = lambda _: None
    error: str | None = None  # the type of what the change raises there
    message: str = ""  # its text
    raises_in_backward: bool = False  # and not in the call itself


class Unknown(Exception):
    """The text does not show this value."""


# What else ends an evaluation would also end the program's own, or is a cycle.
_NO_VALUE = (Unknown, TypeError, ValueError, LookupError, AttributeError, RecursionError)


@dataclass(eq=False)
class Named:
    """Something imported or built in, of which only the name is known."""

    name: str

    def __bool__(self) -> bool:
        raise Unknown


class _Found(Named):
    """A function or a class that `getattr` has found."""

    def __bool__(self) -> bool:
        return True


@dataclass
class _Parameters:
    """A function's signature, and any list of the names in it."""

    takes: Callable[[str], bool]

    def __contains__(self, name: str) -> bool:
        return self.takes(name)


class Evaluation:
    """`owner` is the object whose attribute the finding is about."""

    def __init__(self, target: Target, owner: ast.AST | None = None) -> None:
        self._target, self._owner = target, owner
        self._answers = 0  # how often the target has decided something
        self._open: set[ast.AST] = set()

    def is_skipped(self, node: ast.AST) -> bool:
        """Whether what is known of the target keeps the program from this node."""
        before = self._answers
        for child, parent in itertools.pairwise(ancestry(node)):
            if any(self._truth(test) is (not wanted) for test, wanted in _tests(child, parent)):
                return True
            earlier = _statements_before(child, parent)
            if isinstance(parent, ast.Try):
                results = list(map(self._works, parent.body))
                if child in parent.handlers and all(results) and self._answers > before:
                    return True
                tried = parent.body if child in parent.orelse else earlier
                if any(self._works(statement) is False for statement in tried):
                    return True
            if any(isinstance(one, ast.If) and self._leaves(one) for one in earlier):
                return True
        return False

    def chosen_name(self, node: ast.AST) -> str | None:
        """What the node stands for, if that depends on the target."""
        before = self._answers
        with contextlib.suppress(*_NO_VALUE):
            name = str(self._value(node, {}).name)
            return name if self._answers > before else None
        return None

    def _truth(self, test: ast.expr) -> bool | None:
        """None also if torch has no part in it: other code can change any other value."""
        before = self._answers
        with contextlib.suppress(*_NO_VALUE):
            truth = bool(self._value(test, {}))
            return truth if self._answers > before else None
        return None

    def _leaves(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If) and (truth := self._truth(statement.test)) is not None:
            return any(map(self._leaves, statement.body if truth else statement.orelse))
        return isinstance(statement, ast.Return | ast.Continue | ast.Break)

    def _works(self, statement: ast.stmt) -> bool | None:
        """For an import, or a statement that only names something."""
        with contextlib.suppress(*_NO_VALUE):
            match statement:
                case ast.Import(aliases):
                    return all(self._has(alias.name) for alias in aliases)
                case ast.ImportFrom(names=aliases):
                    return all(self._has(imported_name(alias)) for alias in aliases)
                case ast.Assign(value=value) | ast.Expr(value):
                    if isinstance(value, ast.Attribute):
                        return self._has(self._value(value, {}).name)
                    return isinstance(value, ast.Constant) or None
        return None

    def _has(self, name: str) -> bool:
        if (known := self._target.has(name)) is None:
            raise Unknown
        self._answers += 1
        return known

    def _value(self, node: ast.AST, names: Locals) -> Any:
        def value(part: ast.AST | None) -> Any:
            return part and self._value(part, names)

        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return names[node.id] if node.id in names else self._variable(node)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return (tuple if isinstance(node, ast.Tuple) else list)(map(value, parts))
            case ast.Attribute():
                return self._attribute(value(node.value), node.attr)
            case ast.Subscript():
                return value(node.value)[value(node.slice)]
            case ast.Slice():
                return slice(value(node.lower), value(node.upper), value(node.step))
            case ast.UnaryOp(ast.Not() | ast.USub()):
                is_not = isinstance(node.op, ast.Not)
                return not value(node.operand) if is_not else -value(node.operand)
            case ast.BinOp():
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.Compare():
                pairs = itertools.pairwise(map(value, [node.left, *node.comparators]))
                compared = zip(node.ops, pairs, strict=True)
                return all(_compare(sign, *pair) for sign, pair in compared)
            case ast.BoolOp():
                return self._either(node, names)
            case ast.IfExp():
                return value(node.body if value(node.test) else node.orelse)
            case ast.GeneratorExp(part, [loop]) | ast.ListComp(part, [loop]):
                rounds = [{**names, vars(loop.target)["id"]: one} for one in value(loop.iter)]
                kept = (one for one in rounds if all(self._value(t, one) for t in loop.ifs))
                return [self._value(part, one) for one in kept]
            case ast.Call(ast.Name("hasattr" | "getattr") as asking, [holder, name, *default]):
                is_own = self._owner and is_same(holder, self._owner)
                return self._ask(asking.id, holder, value(name), default, names, bool(is_own))
            case ast.Call(keywords=[]):
                return self._call(value(node.func), list(map(value, node.args)))
        raise Unknown

    def _either(self, node: ast.BoolOp, names: Locals) -> Any:
        """`unknown and False` is false, whatever the first is, if torch makes the second false."""
        deciding, is_known = isinstance(node.op, ast.Or), True
        for part in node.values:
            before = self._answers
            try:
                if bool(value := self._value(part, names)) is deciding:
                    if self._answers > before:
                        return value if is_known else _Truth(deciding)
                    is_known = False
            except _NO_VALUE:
                is_known = False
        if not is_known:
            raise Unknown
        return value

    def _ask(
        self, how: str, holder: ast.AST, name: str, default: list[Any], names: Locals, is_own: bool
    ) -> Any:
        if is_own and self._target.has(f".{name}") is not None:
            full = f".{name}"
        else:
            full = f"{self._holder(holder, names)}.{name}"
        is_there = self._has(full)
        if how == "hasattr":
            return is_there
        return _Found(full) if is_there else self._value(default[0], names)

    def _holder(self, node: ast.AST, names: Locals) -> str:
        """To `hasattr`, `getattr(torch, "amp", None)` is `torch.amp`, be that there or not."""
        match node:
            case ast.Call(ast.Name("getattr"), [outer, ast.Constant(name), ast.Constant(None)]):
                return f"{self._holder(outer, names)}.{name!s}"
        return str(self._value(node, names).name)

    def _attribute(self, holder: Any, name: str) -> Any:
        match holder:
            case Named():
                return self._named(f"{holder.name}.{name}")
            case _Parameters() if name in ("parameters", "args"):
                return holder
            case ast.Module():
                return self._bound(bindings_in(holder, name), None)
            case str() if name in _OF_TEXT | {"isdigit"}:
                return getattr(holder, name)
            case Version() if name in _OF_VERSION:
                return getattr(holder, name)
        raise Unknown

    def _named(self, name: str) -> Any:
        if name not in ("torch.__version__", "torch.version.__version__"):
            return Named(name)
        self._answers += 1
        version = self._target.version
        return version if ".version." in name else version_attribute(version)

    def _call(self, function: Any, arguments: list[Any]) -> Any:
        match function, arguments:
            case Named("map"), [each, items]:
                return [self._call(each, [item]) for item in items]
            case Named("inspect.signature" | "inspect.getfullargspec"), [Named(name)]:
                api = name.removesuffix(".__init__")
                return _Parameters(lambda parameter: self._has(f"{api}({parameter})"))
            case Named("importlib.metadata.version"), ["torch"]:
                return self._named("torch.version.__version__")
            case Named(name), _:
                holder, _, last = name.rpartition(".")
                if holder.partition(".")[0] in _HOLDERS and not any(map(_is_vague, arguments)):
                    return _FUNCTIONS[last](*arguments)
            case ast.FunctionDef(body=[*before, ast.Return(ast.expr() as result)]), _:
                if all(isinstance(one, ast.Assign | ast.Expr | ast.Import) for one in before):
                    parameters = [one.arg for one in function.args.args]
                    return self._value(result, dict(zip(parameters, arguments, strict=True)))
            case _ if isinstance(getattr(function, "__self__", None), str):
                return function(*arguments)
        raise Unknown

    def _variable(self, name: ast.Name) -> Any:
        bindings = bindings_of(name)
        if name in self._open:
            raise Unknown
        self._open.add(name)
        try:
            return self._bound(bindings, name) if bindings else Named(name.id)
        finally:
            self._open.remove(name)

    def _bound(self, bindings: list[ast.AST], use: ast.Name | None) -> Any:
        if len({imported_name(b) if isinstance(b, ast.alias) else b for b in bindings}) > 1:
            bindings = [self._in_force(bindings, use)]
        match binding := bindings[0]:
            case ast.alias():
                return self._imported(binding)
            case ast.FunctionDef():
                return binding
        if value := assigned_to(binding):
            return self._value(value, {})
        targets = parent_of(binding)
        if isinstance(targets, ast.Tuple) and (value := assigned_to(targets)):
            position = vars(targets)["elts"].index(binding)
            if not any(isinstance(one, ast.Starred) for one in targets.elts[:position]):
                return self._value(value, {})[position]
        raise Unknown

    def _in_force(self, bindings: list[ast.AST], use: ast.Name | None) -> ast.AST:
        """The only one that the target reaches, or else the last, if that is sure to run."""
        if len(set(map(scope_of, bindings))) > 1 or any(map(_is_in_loop, bindings)):
            raise Unknown
        if use and scope_of(use) is scope_of(bindings[0]):
            start = position_of(next(one for one in ancestry(use) if isinstance(one, ast.stmt)))
            bindings = [one for one in bindings if position_of(one) < start]
        *others, last = sorted((b for b in bindings if not self.is_skipped(b)), key=position_of)
        inner = itertools.takewhile(lambda one: one is not scope_of(last), ancestry(last))
        for child, parent in itertools.pairwise(inner) if others else ():
            is_sure = all(self._truth(test) is wanted for test, wanted in _tests(child, parent))
            if not is_sure or (isinstance(parent, ast.Try) and not self._is_sure(child, parent)):
                raise Unknown
        return last

    def _is_sure(self, child: ast.AST, attempt: ast.Try) -> bool:
        results = list(map(self._works, attempt.body))
        return False in results if child in attempt.handlers else all(results)

    def _imported(self, alias: ast.alias) -> Any:
        """A module of the program's own is looked for beside the file, and then above it."""
        name, path = imported_name(alias), path_of(alias)
        parts = name.lstrip(".").split(".")
        dots = len(name) - len(name.lstrip("."))
        for folder in path.parents[dots - 1 : dots] if dots else path.parents:
            for length in (len(parts), len(parts) - 1) if parts[0] != "torch" else ():
                stem = folder.joinpath(*parts[:length])
                files = [f"{stem}.py", f"{stem}/__init__.py"] if length else []
                if module := next(filter(None, map(tree_of, files)), None):
                    return self._attribute(module, parts[-1]) if parts[length:] else module
            if not (folder / "__init__.py").exists():
                break
        return self._named(name)


@dataclass(eq=False)
class _Truth:
    """A value of which only this is known."""

    truth: bool

    def __bool__(self) -> bool:
        return self.truth


def _is_vague(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_vague, value))
    return isinstance(value, _Truth | Named | ast.AST)


def _compare(sign: ast.cmpop, left: Any, right: Any) -> Any:
    if _is_vague([left, right]) and not (isinstance(left, _Found) and right is None):
        raise Unknown
    return _OPERATORS[type(sign)](left, right)


def _tests(child: ast.AST, parent: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """What must be true or false, for the parent to run this child."""
    match parent:
        case ast.If() | ast.IfExp() if child is not parent.test:
            body = parent.body if isinstance(parent.body, list) else [parent.body]
            yield parent.test, child in body
        case ast.BoolOp(sign, parts):
            for part in itertools.takewhile(lambda one: one is not child, parts):
                yield part, isinstance(sign, ast.And)


def _statements_before(child: ast.AST, parent: ast.AST) -> list[ast.stmt]:
    blocks = (block for _, block in ast.iter_fields(parent) if isinstance(block, list))
    holding = (block for block in blocks if isinstance(child, ast.stmt) and child in block)
    return next((block[: block.index(child)] for block in holding), [])


def _is_in_loop(node: ast.AST) -> bool:
    return any(isinstance(one, ast.For | ast.While) for one in ancestry(node))
