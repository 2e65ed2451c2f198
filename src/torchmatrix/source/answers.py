"""Answer what a trigger asks. probe/check/questions.py gives the questions their form."""

import ast
from collections.abc import Sequence
from typing import Any

from torchmatrix.source import about_calls, about_functions
from torchmatrix.source.spots import Spot, nodes_at
from torchmatrix.source.trees import Function, tree_of


def answer(question: Sequence[Any]) -> bool | ast.AST:
    """A node says yes, and is the code to blame. Of code that cannot be read, nothing is true."""
    match question:
        case ["no", inner]:
            return not answer(inner)
        case ["any", *several]:
            return any(map(answer, several))
        case ["call", name, spot, call, *details]:
            ask, nodes = getattr(about_calls, name), nodes_at(Spot(*spot), call)
        case ["function", name, code, *details]:
            ask, nodes = getattr(about_functions, name), _functions_at(*code)
        case _:
            raise ValueError(f"{question} is no question")
    return next(filter(None, (ask(node, *details) for node in nodes)), False)


def _functions_at(file: str, line: int, name: str, parameters: Sequence[str]) -> list[ast.AST]:
    """Several, only if lambdas with the same parameters share a line."""

    def fits(node: Function) -> bool:
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
        own = [one.arg for one in [*node.args.posonlyargs, *node.args.args]]
        return (first, getattr(node, "name", "<lambda>"), own) == (line, name, list(parameters))

    tree = tree_of(file)
    return [n for n in ast.walk(tree) if isinstance(n, Function) and fits(n)] if tree else []
