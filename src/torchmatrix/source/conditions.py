"""What a condition reads, with each name followed back to where it was computed."""

import ast
import enum
from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.source.flow import is_written
from torchmatrix.source.names import (
    assigned_to,
    bindings_in,
    bindings_of,
    full_name,
    imported_name,
)
from torchmatrix.source.trees import path_of, root_of, tree_of

_MOST_NODES = 2000
_WITH_VALUES = (ast.expr, ast.keyword, ast.comprehension)
_CHANCE = ("time.", "timeit.", "datetime.", "uuid.", "secrets.", "psutil.", "os.getpid")


class Subject(enum.Enum):
    """Where a condition reads several, the first of these counts."""

    CHANCE = "the clock or the machine"
    TORCH_VERSION = "torch's version"
    PYTHON_VERSION = "Python's version"
    TORCH_API = "what torch has"
    SIGNATURE = "a signature"
    CLASS = "an object's class"
    ATTRIBUTE = "whether an object has an attribute"


class Reading(NamedTuple):
    """The part of a condition, or of what it was computed from, that asks about a subject."""

    subject: Subject
    node: ast.AST


def reading_of(condition: ast.AST) -> Reading | None:
    """None if it only reads values."""
    found = [Reading(about, n) for n in ingredients_of(condition) if (about := _subject_of(n))]
    return min(found, key=lambda one: list(Subject).index(one.subject), default=None)


def ingredients_of(expression: ast.AST) -> list[ast.AST]:
    """Its nodes and those that it was computed from, nearest first, short of torch's calls."""
    found, seen = [expression], {expression}
    for node in found:
        if len(found) < _MOST_NODES:
            fresh = [one for one in dict.fromkeys(_made_from(node)) if one not in seen]
            found += fresh
            seen.update(fresh)
    return found


def _subject_of(node: ast.AST) -> Subject | None:
    name = full_name(node) or ""
    if name.startswith(_CHANCE):
        return Subject.CHANCE
    if name in ("torch.__version__", "torch.version.__version__"):
        return Subject.TORCH_VERSION
    if name in ("sys.version_info", "sys.version", "platform.python_version"):
        return Subject.PYTHON_VERSION
    if not (isinstance(node, ast.Call) and node.args):
        return None
    match full_name(node.func), node.args:
        case "importlib.metadata.version", [ast.Constant("torch")]:
            return Subject.TORCH_VERSION
        case ("hasattr", [holder, _]) | ("getattr", [holder, _, _]) | ("dir", [holder]):
            return Subject.TORCH_API if _is_torchs(holder) else Subject.ATTRIBUTE
        case "isinstance" | "issubclass" | "type", _:
            return Subject.CLASS
        case "inspect.signature" | "inspect.getfullargspec", _:
            return Subject.SIGNATURE
    return None


def _is_torchs(node: ast.AST) -> bool:
    return (full_name(node) or "").partition(".")[0] == "torch"


def _made_from(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Call() if _subject_of(node) or _computes_with_torch(node.func):
            return
        case ast.Name(ctx=ast.Load()):
            for binding in bindings_of(node):
                yield from _values_of(binding)
        case ast.Attribute(ast.Name("self"), attribute):
            for other in filter(is_written, ast.walk(root_of(node))):
                if getattr(other, "attr", None) == attribute:
                    yield from _values_of(other)
        case ast.Attribute(value):
            yield value
            yield from _imported(full_name(node) or "", node)
        case _:
            yield from (c for c in ast.iter_child_nodes(node) if isinstance(c, _WITH_VALUES))


def _computes_with_torch(function: ast.AST) -> bool:
    """A variable that is called is taken for a model."""
    if _is_torchs(function):
        return "__version__" not in (full_name(function) or "")
    return isinstance(function, ast.Name) and any(map(assigned_to, bindings_of(function)))


def _values_of(binding: ast.AST) -> Iterator[ast.AST]:
    match binding:
        case ast.FunctionDef():
            yield from (n.value for n in ast.walk(binding) if isinstance(n, ast.Return) and n.value)
        case ast.alias():
            yield from _imported(imported_name(binding), binding)
        case _:
            holder = vars(binding).get("parent")
            target = holder if isinstance(holder, ast.Tuple | ast.List) else binding
            yield from filter(None, [assigned_to(target)])


def _imported(name: str, near: ast.AST) -> Iterator[ast.AST]:
    """The values of `module.name`, if the module is a file beside this one or above it."""
    *module, variable = name.lstrip(".").split(".")
    for folder in path_of(near).parents[:3] if module else ():
        stem = folder.joinpath(*module)
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if file.is_file() and (tree := tree_of(str(file))):
                bindings = (b for b in bindings_in(tree, variable) if not isinstance(b, ast.alias))
                yield from (value for binding in bindings for value in _values_of(binding))
                return
