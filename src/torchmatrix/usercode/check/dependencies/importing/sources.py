"""The modules of one package, in a wheel or in an environment."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable

Trees = dict[str, ast.Module | None]


class Sources:
    """`read` gives the bytes of one of `files`. `trees` keeps those that were parsed."""

    def __init__(self, files: Iterable[str], read: Callable[[str], bytes], trees: Trees) -> None:
        self._read, self._trees = read, trees
        self._definers: dict[tuple[str, str], str | None] = {}
        self._files = {
            file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): file
            for file in sorted(files)  # a package comes after a module of its name, and wins
            if file.endswith(".py")
        }
        parts = (name.split(".") for name in self._files)
        self._folders = {".".join(one[:length]) for one in parts for length in range(1, len(one))}

    @property
    def modules(self) -> list[str]:
        return [name for name in self._files if not re.search(r"\b(tests?|__main__)\b", name)]

    def has(self, module: str) -> bool:
        return module in self._files or module in self._folders

    def file_of(self, module: str) -> str:
        """Empty for a folder with no `__init__.py`."""
        return self._files.get(module, "")

    def tree_of(self, file: str) -> ast.Module | None:
        if file not in self._trees:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about its escape sequences
                    self._trees[file] = ast.parse(self._read(file) if file else "")
            except (SyntaxError, ValueError, MemoryError):
                self._trees[file] = None
        return self._trees[file]

    def definer_of(self, name: str, within: str) -> str | None:
        """The first module in or under `within` that defines a class or a function of this name."""
        if (name, within) not in self._definers:
            pattern = re.compile(rb"\n(?:class|def) " + re.escape(name.encode()) + rb"\b")
            modules = [one for one in self._files if f"{one}.".startswith(f"{within}.")]
            # A guess at the order saves reading thousands of files.
            modules.sort(key=lambda one: (f".{name[:4].lower()}" not in one, ".modular_" in one))
            found = (one for one in modules if pattern.search(b"\n" + self._read(self._files[one])))
            self._definers[name, within] = next(found, None)
        return self._definers[name, within]
