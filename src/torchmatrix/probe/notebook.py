"""Run as a module: the code cells of a notebook, in IPython, until one fails.

The arguments are a JSON file with the cells, the notebook's path, and the notebook's own.
"""

from __future__ import annotations

import ast
import asyncio
import contextlib
import inspect
import io
import json
import linecache
import os
import re
import shutil
import subprocess
import sys
import tokenize
from pathlib import Path
from types import FrameType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand
from IPython.display import display
from traitlets.config import Config

from torchmatrix.probe.tools import note_skipped

_CELL = re.compile(r":cell \d+$")
_CONTINUED_MAGIC = re.compile(r"(?m)^[ \t]*[!%](?:.*\\\n)+.*")
_TIMING_OPTIONS = re.compile(r"^(?:\s*(?:-[nrplsTD] ?\w+|-[tcqo]|--no-raise-error)(?=\s|$))*\s*")


class _Shell(InteractiveShell):  # type: ignore[misc]
    """IPython, with errors that end the process and code that keeps its cell and line."""

    def run_cell(self, raw_cell: str, *_: Any, **__: Any) -> None:
        """What a magic such as `%%capture` calls for the rest of its cell."""
        _show(_execute_for_magic(self, raw_cell, lines_below=1), raw_cell)

    def system(self, cmd: str) -> None:
        """Without a terminal, which would change what the command prints."""
        command = self.var_expand(cmd, depth=1)
        shell = None if sys.platform == "win32" else shutil.which("bash")
        self.user_ns["_exit_code"] = subprocess.call(command, shell=True, executable=shell)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        if error := sys.exc_info()[1]:
            raise error

    def enable_gui(self, gui: object = None) -> None:
        pass

    def ask_exit(self) -> None:
        sys.exit()


def _execute(shell: Any, source: str, file: str, line: int, names: dict[str, Any]) -> Any:
    """Run code that starts on this line of a cell. Returns the value of its last expression."""
    # IPython drops blank lines at the start, and joins the lines of a magic.
    line += len(re.findall(r"^(?:[ \t]*\n)*", source)[0].splitlines())
    source = _CONTINUED_MAGIC.sub(
        lambda magic: magic[0].replace("\\\n", " ") + "\n" * magic[0].count("\n"), source
    )
    tree: Any = ast.parse("\n" * (line - 1) + shell.transform_cell(source), file)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    value = None
    for part, mode in [(tree, "exec"), *([(ast.Expression(last.value), "eval")] if last else [])]:
        code = compile(part, file, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(code, shell.user_ns, names)
        if code.co_flags & inspect.CO_COROUTINE:
            value = asyncio.run(value)
    return value


def _execute_for_magic(shell: Any, source: str, lines_below: int) -> Any:
    frame: FrameType = sys._getframe()
    while frame.f_back and not _CELL.search(frame.f_code.co_filename):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno + lines_below
    return _execute(shell, source, file, line, frame.f_locals)


def _show(value: object, source: str) -> None:
    if value is not None and not _ends_with_semicolon(source):
        display(value)


def _ends_with_semicolon(source: str) -> bool:
    """IPython has a function for this only from version 8, and Colab has 7.34."""
    words = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError):  # a magic need not be Python
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            words += (
                [token.string] if token.string.strip() and token.type != tokenize.COMMENT else []
            )
    return words[-1:] == [";"]


def _replace_magics(shell: Any) -> None:
    def once(line: str, cell: str | None = None) -> Any:
        """A time is noise, and the number of loops that `%timeit` chooses would alter results."""
        value = _execute_for_magic(shell, _TIMING_OPTIONS.sub("", line), lines_below=0)
        return value if cell is None else _execute_for_magic(shell, cell, lines_below=1)

    def once_quietly(line: str, cell: str | None = None) -> None:
        once(line, cell)

    for name, magic in [("time", once), ("timeit", once_quietly), ("prun", once_quietly)]:
        shell.register_magic_function(no_var_expand(magic), "line_cell", name)
    for name in ("pip", "uv", "conda", "mamba", "micromamba"):
        shell.register_magic_function(
            lambda line, n=name: note_skipped(f"{n} {line}"), "line", name
        )
    shell.register_magic_function(lambda line: None, "line", "matplotlib")


def main() -> None:
    cells, notebook = Path(sys.argv[1]), Path(sys.argv[2]).absolute()
    sys.argv = sys.argv[2:]
    os.chdir(notebook.parent)  # as Jupyter does
    sys.path[0] = str(notebook.parent)
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    os.environ["IPYTHONDIR"] = str(cells.parent)
    shell = _Shell.instance(config=Config(HistoryManager={"enabled": False}))
    _replace_magics(shell)
    for number, source in enumerate(json.loads(cells.read_bytes()), start=1):
        file = f"{notebook}:cell {number}"
        # For `inspect.getsource`, which TorchScript needs.
        linecache.cache[file] = (len(source), None, f"{source}\n".splitlines(True), file)
        with shell.builtin_trap:
            value = _execute(shell, source, file, 1, shell.user_ns)
            _show(value, source)
            if value is not None:
                shell.user_ns["_"] = value
            shell.events.trigger("post_execute")  # shows the figures


if __name__ == "__main__":
    main()
