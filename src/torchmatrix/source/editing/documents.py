"""A file or a notebook as text to edit, and back as bytes."""

import ast
import functools
import io
import re
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.source.drafts import content_of
from torchmatrix.source.editing.cells import NotebookText
from torchmatrix.source.trees import ancestry, parsed_cells, parsed_module, root_of

_LINE_END = re.compile(r"\r\n|\r|\n")


class CannotEdit(Exception):
    """Its message says why, as a sentence."""


@dataclass(eq=False)
class Part:
    """A whole file, or one cell. Positions in it count characters."""

    text: str
    tree: ast.AST | None  # None for a cell that is not Python

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in _LINE_END.finditer(self.text))]

    @functools.cached_property
    def newline(self) -> str:
        return end[0] if (end := _LINE_END.search(self.text)) else "\n"

    @functools.cached_property
    def prefers_single_quotes(self) -> bool:
        return self.text.replace("'''", "").count("'") > self.text.replace('"""', "").count('"')

    @functools.cached_property
    def comments(self) -> list[tuple[int, int]]:
        """Outside the strings that the tree has, a `#` can only begin a comment."""
        nodes = ast.walk(self.tree) if self.tree else ()
        strings = sorted(
            self.span(node)
            for node in nodes
            if isinstance(node, ast.JoinedStr | ast.Constant) and not is_in_f_string(node)
        )
        starts = [0, *(end for _, end in strings)]
        ends = [*(start for start, _ in strings), len(self.text)]
        comment = re.compile(r"#[^\r\n]*")
        gaps = zip(starts, ends, strict=True)
        return [found.span() for gap in gaps for found in comment.finditer(self.text, *gap)]

    @functools.cached_property
    def bare(self) -> str:
        """The text with spaces in place of its comments."""
        pieces, done = [], 0
        for start, end in self.comments:
            pieces += [self.text[done:start], " " * (end - start)]
            done = end
        return "".join([*pieces, self.text[done:]])

    def span(self, node: ast.AST) -> tuple[int, int]:
        at = vars(node)
        start = self._offset(at["lineno"], at["col_offset"])
        return start, self._offset(at["end_lineno"], at["end_col_offset"])

    def line_start(self, position: int) -> int:
        return max(self.text.rfind("\n", 0, position), self.text.rfind("\r", 0, position)) + 1

    def line_end(self, position: int) -> int:
        return end.start() if (end := _LINE_END.search(self.text, position)) else len(self.text)

    def next_line(self, position: int) -> int:
        return end.end() if (end := _LINE_END.search(self.text, position)) else len(self.text)

    def indent_before(self, position: int) -> str | None:
        """None unless the position is the first of its line."""
        lead = self.text[self.line_start(position) : position]
        return None if lead.strip() else lead

    def ends_line(self, position: int) -> bool:
        return not self.bare[position : self.line_end(position)].strip()

    def _offset(self, line: int, column: int) -> int:
        start = self._line_starts[line - 1]
        return start + len(self.text[start : start + column].encode()[:column].decode())


class Document:
    """What a path held when it was read."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self.is_notebook = path.suffix == ".ipynb"
        try:
            first_lines = io.BytesIO(b"\n".join(content.splitlines()[:2]))
            self._encoding = tokenize.detect_encoding(first_lines.readline)[0]
            text = content.decode(self._encoding)
            if text.encode(self._encoding) != content:
                raise ValueError(f"{self._encoding} would not give the same bytes back")
            self._notebook = NotebookText(text) if self.is_notebook else None
        except (SyntaxError, ValueError, LookupError, TypeError) as error:
            raise CannotEdit(f"The file cannot be read: {error}.") from None
        self._texts = self._notebook.sources if self._notebook else [text]
        if not any(part.tree for part in self.parts):
            raise CannotEdit("The file is not Python that this interpreter can parse.")

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            return cls(path, content_of(path))
        except OSError as error:
            raise CannotEdit(f"The file cannot be read: {error.strerror}.") from None

    @functools.cached_property
    def parts(self) -> list[Part]:
        return self.parsed(self._texts)

    def drop_trees(self) -> None:
        """They take sixty times the text's memory, and are parsed again if they are needed."""
        vars(self).pop("parts", None)

    def parsed(self, texts: Sequence[str]) -> list[Part]:
        plain = [_LINE_END.sub("\n", text) for text in texts]
        path = self.path.absolute()
        root = (
            parsed_cells(plain, path) if self.is_notebook else parsed_module(plain[0], path)
        ).root
        cells = vars(root).get("cells", {1: root}) if root else {}
        return [Part(text, cells.get(number)) for number, text in enumerate(texts, start=1)]

    @property
    def root(self) -> ast.AST:
        return root_of_parts(self.parts)

    def part_of(self, node: ast.AST) -> Part:
        around = list(ancestry(node))
        return next(part for part in self.parts if part.tree in around)

    def encoded(self, texts: Sequence[str]) -> bytes:
        text = self._notebook.with_sources(texts) if self._notebook else texts[0]
        return text.encode(self._encoding)


def root_of_parts(parts: Sequence[Part]) -> ast.AST:
    return next(root_of(part.tree) for part in parts if part.tree)


def is_in_f_string(node: ast.AST) -> bool:
    _, *around = ancestry(node)
    return any(isinstance(one, ast.JoinedStr) for one in around)
