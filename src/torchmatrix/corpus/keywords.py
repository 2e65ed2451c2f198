"""`-k`, with pytest's grammar: words joined by `and`, `or`, `not` and parentheses."""

import ast
import re
from collections.abc import Callable

from torchmatrix.errors import BadRequest
from torchmatrix.probe.cases import Case


def keyword_filter(expression: str) -> Callable[[Case], bool]:
    """A test of whether a case matches the expression.

    A word matches part of a case's area, file, id or function name, or the last whole names of one
    of its APIs: `clamp` matches `torch.clamp`, and `torch` does not. `-` and `_` are alike.
    """

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[0] in ("and", "or", "not") else f"({_plain(match[0])!r})"

    try:
        tree = ast.parse(re.sub(r"[^\s()]+", quoted, expression).strip(), mode="eval").body
        if any(isinstance(node, (ast.Call, ast.Tuple)) for node in ast.walk(tree)):
            raise SyntaxError
    except SyntaxError:
        raise BadRequest(
            f"-k {expression!r} is not an expression; join words with and, or, not"
        ) from None

    def matches(case: Case) -> bool:
        text = _plain(f"{case.area}/{case.path and case.path.name} test-{case.id}")
        apis = [_plain(f".{api}") for api in case.apis]
        return _holds(tree, lambda word: word in text or any(a.endswith(f".{word}") for a in apis))

    return matches


def _holds(node: ast.expr, matches: Callable[[str], bool]) -> bool:
    if isinstance(node, ast.BoolOp):
        combine = all if isinstance(node.op, ast.And) else any
        return combine(_holds(value, matches) for value in node.values)
    if isinstance(node, ast.UnaryOp):
        return not _holds(node.operand, matches)
    return matches(ast.literal_eval(node))


def _plain(text: str) -> str:
    return text.lower().replace("_", "-")
