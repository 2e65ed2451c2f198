"""The syntax tree of a file or a cell, in which each node knows its parent."""

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from torchmatrix.source.text import cells_of, lines_of, path_and_cell

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TIMING = re.compile(r"(?m)^([ \t]*)(%(?:time|timeit|prun)(?: +(?:-[nr] ?\d+|-\w))* +)(?=\w)")
_MAGIC = re.compile(r"(?m)^([ \t]*(?:[\w, ]+= *)?)(?:!(?!=)|%(?! ))(?:.*\\\n)*.*|^[\w.]+\?+$")


def tree_of(file: str) -> ast.Module | None:
    """None if it cannot be read. The parent of a cell holds all cells, which share their names."""
    path, cell = path_and_cell(file)
    return _notebook(path).get(cell) if cell else _module(path)


def parent_of(node: ast.AST | None) -> ast.AST | None:
    return getattr(node, "parent", None)


def ancestry(node: ast.AST) -> Iterator[ast.AST]:
    """The node, and then all that enclose it."""
    yield node
    while parent := parent_of(node):
        yield (node := parent)


def root_of(node: ast.AST) -> ast.AST:
    return [*ancestry(node)][-1]


def path_of(node: ast.AST) -> Path:
    return Path(vars(root_of(node))["path"])


def body_around(node: ast.AST) -> ast.AST:
    """The function that holds the node, or else its whole file or notebook."""
    return next((one for one in ancestry(node) if isinstance(one, Function)), root_of(node))


def position_of(node: ast.AST) -> tuple[int, int, int]:
    """A key that orders nodes as they are written."""
    cell = max(getattr(one, "cell", 0) for one in ancestry(node))
    return cell, getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def is_constant(node: ast.AST | None, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value == value


@functools.lru_cache(maxsize=256)
def _module(path: Path) -> ast.Module | None:
    lines = lines_of(str(path))
    tree = _parse("\n".join(lines)) if lines else None
    return tree and _link(tree, path)


@functools.cache
def _notebook(path: Path) -> dict[int, ast.Module]:
    cells = {}
    for number, text in cells_of(path).items():
        if tree := _parse(text) or _parse(without_magics(text)):
            vars(tree)["cell"], cells[number] = number, tree
    _link(ast.Module(list(cells.values()), []), path)  # type: ignore[arg-type]
    return cells


def without_magics(text: str) -> str:
    """All that is Python keeps its line and its column, also what `%time` runs."""
    text = _TIMING.sub(lambda magic: magic[1] + "0;".ljust(len(magic[2])), text)
    return _MAGIC.sub(lambda magic: f"{magic[1] or ''}_()" + "\n" * magic[0].count("\n"), text)


def _parse(text: str) -> ast.Module | None:
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError, RecursionError):
        warnings.simplefilter("ignore")  # about the user's escape sequences
        return ast.parse(text)
    return None


def _link(tree: ast.Module, path: Path) -> ast.Module:
    vars(tree)["path"] = path
    for node in ast.walk(tree):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr_context | ast.operator | ast.boolop | ast.cmpop):
                vars(child)["parent"] = node
    return tree
