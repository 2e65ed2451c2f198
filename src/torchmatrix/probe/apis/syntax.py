"""What torch's source tells that its objects cannot."""

from __future__ import annotations

import ast
import functools
import re
from pathlib import Path
from types import CodeType
from typing import Iterator, Sequence

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OTHER_SYSTEMS = re.compile(r"(?i)mps|metal|xpu|xccl|mtia|rocm|hip|miopen|mpi|ucc|cuda|cudnn|nccl")
_HARMLESS = re.compile(r"super|__init__|\w*_torch_function\w*|_log_api_usage_once|format")


@functools.lru_cache(maxsize=None)
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def bound_under_conditions(file: str) -> set[str]:
    """The names that a module may have on another system, or once one of its functions has run."""
    body = _tree(file).body
    names = set(_bound([node for node in body if isinstance(node, (ast.If, ast.Try))]))
    if body:
        text = Path(file).read_text(encoding="utf-8", errors="replace")
        for declared in re.findall(r"(?m)^ +global ([\w, ]+)$", text):
            names.update(declared.replace(",", " ").split())
    deleted = (target for node in body if isinstance(node, ast.Delete) for target in node.targets)
    return names - {target.id for target in deleted if isinstance(target, ast.Name)}


def declared_for_other_systems(stub: Path) -> set[str]:
    """What the stub of a module in C++ declares for devices that a build may be without."""
    text = stub.read_text(encoding="utf-8") if stub.is_file() else ""
    return set(filter(_OTHER_SYSTEMS.search, re.findall(r"(?m)^(?:def |class )?(\w+)[(:]", text)))


def _bound(statements: Sequence[ast.AST]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            yield node.name
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from (a.asname or a.name.split(".")[0] for a in node.names if a.name != "*")
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.If) and _never_holds(node.test):
            yield from _bound(node.orelse)
        elif not isinstance(node, ast.comprehension):
            yield from _bound(list(ast.iter_child_nodes(node)))


def _never_holds(test: ast.expr) -> bool:
    subject = test.left if isinstance(test, ast.Compare) else test
    return _last_name(subject) in ("TYPE_CHECKING", "__name__")


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


@functools.lru_cache(maxsize=None)
def assigned_on_self(file: str, name: str) -> set[str]:
    """The attributes that any method of this class gives its object."""
    classes = [n for n in _tree(file).body if isinstance(n, ast.ClassDef) and n.name == name]
    names = set()
    for node in (node for one in classes for node in ast.walk(one)):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr if _last_name(node.value) == "self" else "")
        elif isinstance(node, ast.Call) and _last_name(node.func).startswith("register_"):
            names.update(str(a.value) for a in node.args[:1] if isinstance(a, ast.Constant))
    return set(filter(str.isidentifier, names))


def begins_by_objecting(code: CodeType) -> bool:
    """Whether the function warns or raises before it does anything else, so is safe to call."""
    function = _function_at(_tree(code.co_filename), code.co_firstlineno)
    return bool(function and _objects_first(function.body, code.co_varnames))


def _objects_first(statements: Sequence[ast.stmt], variables: Sequence[str]) -> bool:
    for statement in statements:
        if isinstance(statement, ast.Raise):
            return True
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Call) and _last_name(value.func) == "warn":
            return True
        nodes = list(ast.walk(statement))
        called = [_last_name(node.func) for node in nodes if isinstance(node, ast.Call)]
        may_leave = any(isinstance(node, ast.Return) for node in nodes)
        if isinstance(statement, ast.If):
            if all(_objects_first(arm, variables) for arm in (statement.body, statement.orelse)):
                return True
            # A switch such as `if not _enabled` is the same for every call.
            may_leave &= any(_last_name(node) in variables for node in ast.walk(statement.test))
        is_harmless = not may_leave and all(map(_HARMLESS.fullmatch, called))
        if not (is_harmless or "handle_torch_function" in called):
            return False
    return False


def _function_at(parent: ast.AST, line: int) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    """Not one under an `if`, since another system may define another."""
    for node in getattr(parent, "body", ()):
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            first = min(one.lineno for one in (node, *node.decorator_list))
            if first == line and isinstance(node, _FUNCTIONS):
                return node
            if first <= line <= (node.end_lineno or 0):
                return _function_at(node, line)
    return None
