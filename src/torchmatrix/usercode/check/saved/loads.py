"""How the project's code loads saved files."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from torchmatrix.source.names import full_name, last_name, origin_of
from torchmatrix.source.spots import Spot, spot_of
from torchmatrix.source.text import cells_of
from torchmatrix.source.trees import nodes_of, parent_of, tree_of
from torchmatrix.source.uses import Role, Use, uses_in
from torchmatrix.usercode.check.saved.objections import Options

_LOADS = ("torch.load", "torch.serialization.load")
_ALLOWING = ("torch.serialization.add_safe_globals", "torch.serialization.safe_globals")
_SWITCH = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
_WORTH_PARSING = re.compile(rb"\bload\b|safe_globals|" + _SWITCH.encode())
_JOINING = ("join", "joinpath", "Path", "PurePath")
_WRAPPING = ("open", "str", "fspath", "expanduser", "abspath", "realpath")
_MOST_STEPS = 12  # `name = name + ".pt"` leads nowhere


@dataclass(frozen=True)
class Load:
    """One use of `torch.load`."""

    spot: Spot
    path: str  # as far as the text shows it, with `*` for the rest
    weights_only: bool | None = None
    is_clear: bool = True  # False if the text does not show `weights_only`

    def may_read(self, file: Path) -> bool:
        return fnmatchcase(file.name, self.path.rpartition("/")[2])

    def names(self, file: Path) -> bool:
        """It spells out more of the file's name than a suffix."""
        stem = self.path.rpartition("/")[2].partition(".")[0]
        return self.may_read(file) and bool(stem.strip("*_-"))


class Loading:
    """It reads the sources once something is asked of it."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self._sources = sources

    @functools.cached_property
    def loads(self) -> list[Load]:
        uses = [use for use in self._uses if use.name in _LOADS and use.role is not Role.IMPORT]
        is_replaced = any(use.role is Role.WRITE for use in uses)
        is_switched = is_replaced or any(
            _SWITCH in _texts_in(tree) for tree in self._trees.values()
        )
        return [
            self._load(use, is_switched=is_switched)
            for use in uses
            if use.role is not Role.WRITE and (use.call or _is_passed_on(use.node))
        ]

    def options(self, weights_only: bool | None) -> Options:
        if weights_only is None and os.environ.get(_SWITCH, "").lower() in (
            "1",
            "y",
            "yes",
            "true",
        ):
            weights_only = False
        return Options(weights_only, self._allowed - {""}, "" in self._allowed)

    @functools.cached_property
    def _trees(self) -> dict[str, ast.Module]:
        trees: dict[str, ast.Module] = {}
        for source in self._sources:
            with contextlib.suppress(OSError):
                if _WORTH_PARSING.search(source.read_bytes()):
                    trees |= {file: tree for file in _files_in(source) if (tree := tree_of(file))}
        return trees

    @functools.cached_property
    def _uses(self) -> dict[Use, str]:
        """Each with its file."""
        return {
            use: file
            for file, tree in self._trees.items()
            for use in uses_in(tree, lambda _: False)
        }

    @functools.cached_property
    def _allowed(self) -> frozenset[str]:
        """An empty name stands for those that the text does not show."""
        names: set[str] = set()
        for call in (use.call for use in self._uses if use.name in _ALLOWING and use.call):
            for given in map(origin_of, [*call.args, *(one.value for one in call.keywords)]):
                is_list = isinstance(given, ast.List | ast.Tuple | ast.Set)
                names.update(map(_allowed_name, getattr(given, "elts", ())) if is_list else [""])
        return frozenset(names)

    def _load(self, use: Use, *, is_switched: bool) -> Load:
        spot = spot_of(use.call or use.node, self._uses[use])
        if use.call is None:
            return Load(spot, "*", is_clear=False)
        given = {one.arg: origin_of(one.value) for one in use.call.keywords}
        path = _pattern(use.call.args[0] if use.call.args else given.get("f"))
        if "pickle_module" in given or len(use.call.args) > 2:
            return Load(spot, path, weights_only=False)
        match given.get("weights_only"):
            case ast.Constant(bool(chosen)):
                return Load(spot, path, chosen)
            case None | ast.Constant(None):
                return Load(spot, path, is_clear=not (is_switched or None in given))
        return Load(spot, path, is_clear=False)


def _files_in(source: Path) -> Iterator[str]:
    if source.suffix == ".ipynb":
        yield from (f"{source.absolute()}:cell {number}" for number in cells_of(source))
    else:
        yield str(source.absolute())


def _is_passed_on(node: ast.AST) -> bool:
    """As to `partial` or `map`, and not to a question about it."""
    parent = parent_of(node)
    return isinstance(parent, ast.Call) and last_name(parent) not in ("signature", "hasattr")


def _texts_in(tree: ast.Module) -> Iterator[object]:
    return (node.value for node in nodes_of(tree, ast.Constant))


def _allowed_name(node: ast.expr) -> str:
    match node:
        case ast.Tuple([_, ast.Constant(str(name))]):
            return name.rpartition(".")[2]
        case ast.Attribute():
            return node.attr
        case ast.Name() if full_name(node) or node.id[:1].isupper():
            return last_name(node)
    return ""


def _pattern(node: ast.AST | None, depth: int = 0) -> str:
    def of(part: ast.AST) -> str:
        return _pattern(part, depth + 1)

    match origin_of(node) if node and depth < _MOST_STEPS else None:
        case ast.Constant(str(text)):
            return re.sub(r"\{[^{}]*\}|%\d*\.?\d*[sdif]|[\[?]", "*", text.replace("\\", "/"))
        case ast.JoinedStr(parts):
            return "".join(map(of, parts))
        case ast.FormattedValue(value) | ast.BinOp(value, ast.Mod()):
            return of(value)
        case ast.BinOp(left, ast.Add(), right):
            return of(left) + of(right)
        case ast.BinOp(_, ast.Div(), right):
            return f"*/{of(right)}"
        case ast.Call(ast.Attribute(value, "format")):
            return of(value)
        case ast.Call(args=[]) as call if last_name(call) == "BytesIO":
            return ""  # it holds what the program has put there, and no file
        case ast.Call(args=[*_, last]) as call if last_name(call) in _JOINING:
            return f"*/{of(last)}"
        case ast.Call(args=[first, *_]) as call if last_name(call) in _WRAPPING:
            return of(first)
    return "*"
