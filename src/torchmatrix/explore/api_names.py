"""The APIs that code uses, as bare words, by which one generated program is told from another."""

import ast
import functools

from torchmatrix.corpus.programs import with_choices
from torchmatrix.explore.grammar import FAMILIES, LOOKS, SLOTS
from torchmatrix.explore.program import Program, Step

IN_PLACE = "in place"
_AUTOGRAD_GRAD = "autograd.grad"
# Programs with unrelated causes share these.
COMMON = {IN_PLACE, _AUTOGRAD_GRAD, "backward", "create_graph", "retain_graph"}
COMMON |= {"grad", "step", "[]", "mul"}
# A shrunk program that has the first row of one of these would have done with any other row.
_INTERCHANGEABLE = ("leaf", "parameter", "layer", "optimizer", "op", "view", "edit", "loss")
_SCAFFOLDING = {"torch", "nn", "utils", "optim", "autograd", "graph", "modules", "module"}
_SCAFFOLDING |= {"tensor", "ones", "ones_like", "full", "parameters", "lr", "weight", "values"}
_OPERATORS = {"mult": "mul", "usub": "neg", "mod": "remainder"}


def words_of(program: Program) -> frozenset[str]:
    return frozenset().union(*(_words_in_text(step.text) for step in program))


def essential_words(program: Program) -> frozenset[str]:
    """The APIs of a shrunk program, which shrinking could neither remove nor make plain."""
    return frozenset().union(*map(essential_words_of_step, program))


def essential_words_of_step(step: Step) -> frozenset[str]:
    family, words = step.row.family, _words_in_text(step.text)
    if step.row in LOOKS or family == "leaf":
        return frozenset()
    if family in _INTERCHANGEABLE and step.row is FAMILIES[family][0]:
        return words - (_words_in_text(with_choices(step.row.code)) - {IN_PLACE})
    words -= {"sum", "square"} if family in ("loss", "backward") else set()
    return words - {"[]"} or words  # beside an op, indexing only fits the shapes


def _words_in(tree: ast.AST) -> frozenset[str]:
    words = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner = getattr(node.value, "attr", getattr(node.value, "id", ""))
            words.add(_AUTOGRAD_GRAD if f"{owner}.{node.attr}" == _AUTOGRAD_GRAD else node.attr)
        elif isinstance(node, ast.keyword):
            words.add(node.arg or "")
        elif isinstance(node, ast.Name) and node.id in ("checkpoint", "deepcopy"):
            words.add(node.id)
        elif isinstance(node, (ast.BinOp, ast.UnaryOp, ast.AugAssign)):
            operator = type(node.op).__name__.lower()
            words.add(_OPERATORS.get(operator, operator))
        elif isinstance(node, ast.Subscript):
            words.add("[]")
        if _edits_in_place(node):
            words.add(IN_PLACE)
    # `nn.ReLU` and `relu_` are one.
    return frozenset(word.lower().rstrip("_") for word in words - _SCAFFOLDING)


def _edits_in_place(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr.endswith("_") and not node.attr.startswith(("_", "requires_", "clip_"))
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.AugAssign) or getattr(node, "arg", None) == "inplace"


@functools.cache
def _words_in_text(text: str) -> frozenset[str]:
    code = text.format(new="_", n="", **dict.fromkeys(SLOTS, "_"))
    # The body of a hook is the generator's own way of observing, and no part of what is asked.
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and "remove" not in text:
            node.body = ast.Constant(None)
    return _words_in(tree)
