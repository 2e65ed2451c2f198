"""Where a function is handed to another, to be called back."""

import ast

from torchmatrix.source.flow import reads_of, taker_of
from torchmatrix.source.trees import tree_of


def registration_of(place: str) -> str:
    """The line that registers the function defined at this one, if just one does."""
    file, _, line = place.rpartition(":")
    tree = tree_of(file)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and node.lineno == int(line):
            lines = {vars(use)["lineno"] for use in reads_of(node) if "hook" in taker_of(use)}
            return f"{file}:{lines.pop()}" if len(lines) == 1 else place
    return place
